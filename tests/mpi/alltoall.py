"""Every rank sends each other one a message of its own, at a short and a long size."""

from mpi4py import MPI

world = MPI.COMM_WORLD


def block(source, target, size):
    return bytes((source, target)) * (size // 2)


for size in (8, 70_000):
    sent = [block(world.rank, target, size) for target in range(world.size)]
    expected = [block(source, world.rank, size) for source in range(world.size)]
    received = bytearray(size * world.size)
    world.Alltoall(b"".join(sent), received)
    assert received == b"".join(expected)

    # A collective may pass messages on. This connects every pair.
    buffers = [bytearray(size) for _ in sent]
    requests = [world.Irecv(buffer, source) for source, buffer in enumerate(buffers)]
    MPI.Request.Waitall(requests + [world.Isend(data, target) for target, data in enumerate(sent)])
    assert buffers == expected
