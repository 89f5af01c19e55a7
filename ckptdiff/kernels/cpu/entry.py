"""The compiled entry point: measure the chunk in the buffer, or read, hash and measure a whole batch.

Read from Python, each chunk costs two turns at the interpreter lock, so chunks must be too large for
the second-level cache. Read here, they can be small enough to stay in it from the copy to the last pair.
"""

from typing import Any

from numba import int64

from ckptdiff.kernels import batch
from ckptdiff.kernels.cpu import arguments as arg
from ckptdiff.kernels.cpu.kernel import add_chunk, compiled
from ckptdiff.kernels.cpu.lanes import at, call


@compiled
def read_chunk(args: Any) -> int:
    """How many spans had elements left, or -1 if a read fell short."""
    first_span = n_read = 0
    hashes, done = at(args[arg.HASHES], int64), args[arg.DONE]
    for g in range(args[arg.N_GROUPS]):
        group = at(args[arg.GROUPS] + 32 * g, int64)
        count = min(args[arg.CHUNK], group[batch.LENGTH] - done)
        for s in range(first_span, group[batch.SPAN_END] if count > 0 else 0):
            source = at(args[arg.SOURCES] + 32 * s, int64)
            target, size = args[arg.DATA] + at(args[arg.SPANS] + 32 * s, int64)[batch.OFFSET], source[batch.ITEMSIZE]
            position = source[batch.POSITION] + done * size
            if call(args[arg.PREAD], source[batch.DESCRIPTOR], target, count * size, position) != count * size:
                return -1
            for first in range(0, count * source[batch.HASHED], batch.DIGEST_BLOCK):
                block, nbytes = (
                    (args[arg.START] + done + first) // batch.DIGEST_BLOCK,
                    min(batch.DIGEST_BLOCK, count - first) * size,
                )
                hashes[s] += call(args[arg.XXH3], target + first * size, nbytes, block, 0)
            n_read += 1
        first_span = group[batch.SPAN_END]
    return n_read


def entry(args: Any) -> None:
    while True:
        if args[arg.SOURCES]:
            n_read = -1 if at(args[arg.STOP], int64)[0] else read_chunk(args)
            if n_read <= 0:
                args[arg.COMPLETE] = n_read == 0
                return
        add_chunk(args)
        if not args[arg.SOURCES]:
            return
        args[arg.DONE] += args[arg.CHUNK]
