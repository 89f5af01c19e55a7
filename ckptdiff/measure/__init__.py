"""One unit of work in, rows of totals out: line the tensors up, and stream them through a kernel."""
