"""What a file's name says of whether it is a log."""

import re

# These have a step in each row too, but many rows for each step.
NO_LOG = re.compile(
    r"(?<![a-z])(predictions?|preds|samples|generations|completions|rollouts|episodes|dataset)([-_.][^/]*|/[^/]*)$",
    re.IGNORECASE,
)
# If one of these has no steps, that is a problem. Any other such file is just no log.
SURELY_A_LOG = re.compile(r"(?<![a-z])(log|metrics|progress|history)\.\w+$", re.IGNORECASE)
