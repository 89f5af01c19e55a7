"""What a flow run tells Prefect: the summary as an artifact, and an event for each new finding."""

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from ckptdiff.report.answers import FINDINGS, answers_of
from ckptdiff.report.summary import summary_lines
from ckptdiff.store.announcements import claim_new
from ckptdiff.store.manifest import store_volume
from ckptdiff.store.query import session


def announce(store: str) -> None:
    with session(store) as opened:
        opened.keep("findings")
        lines, findings = summary_lines(answers_of(opened)), opened.rows(FINDINGS)
    # Indented as code, so that no name is taken for Markdown.
    create_markdown_artifact("\n".join(f"    {line}" for line in lines), key="ckptdiff-summary")
    for finding in claim_new(store_volume(store), findings):
        resource = {
            "prefect.resource.id": f"ckptdiff.run.{finding['run']}",
            "prefect.resource.name": finding["run"],
            "ckptdiff.severity": finding["severity"],
        }
        emit_event(f"ckptdiff.finding.{finding['kind']}", resource, payload=dict(finding))
