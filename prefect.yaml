# A nightly scan on a work pool whose workers have ckptdiff installed:
#   prefect work-pool create ckptdiff --type process
#   prefect deploy --name nightly
#   prefect worker start --pool ckptdiff
name: ckptdiff
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /tmp
deployments:
  - name: nightly
    entrypoint: ckptdiff.flows.scan.scan_flow
    parameters:
      roots: [/checkpoints]
      store: /store
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: ckptdiff
