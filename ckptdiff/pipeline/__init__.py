"""The jobs that users ask for, put together from the parts below: a scan, and a diff."""
