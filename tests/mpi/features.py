"""What MPI programs ask of a transport beyond send and receive. Any number of ranks from 2."""

import threading

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
right, left = (rank + 1) % ranks, (rank - 1) % ranks
SIZES = (0, 1, 513, 8193, 300_001)


def pattern(size, seed):
    return bytearray((bytes((seed + step) % 256 for step in range(251)) * (size // 251 + 1))[:size])


def collectives():
    assert world.allreduce(rank) == ranks * (ranks - 1) // 2
    assert world.allgather(rank) == list(range(ranks))
    assert world.alltoall([(rank, to) for to in range(ranks)]) == [(source, rank) for source in range(ranks)]
    for size in SIZES:
        data = pattern(size, 7) if rank == 1 else bytearray(size)
        world.Bcast(data, root=1)
        assert data == pattern(size, 7)
    half = world.Split(rank % 2)
    assert half.allgather(rank) == list(range(rank % 2, ranks, 2))
    half.Free()


def matched_probes():
    sends = [world.Isend(pattern(size, rank), right, tag) for tag, size in enumerate(SIZES)]
    claimed = []
    for tag, size in enumerate(SIZES):
        status = MPI.Status()
        claimed.append((world.Mprobe(MPI.ANY_SOURCE, tag, status), size))
        assert (status.source, status.tag, status.count) == (left, tag, size)
        assert not world.Iprobe(left, tag)
    for message, size in reversed(claimed):
        data = bytearray(size)
        message.Recv(data)
        assert data == pattern(size, left)
    MPI.Request.Waitall(sends)


def synchronous_sends():
    for size in SIZES:
        send = world.Issend(pattern(size, rank), right)
        world.Probe(left)
        assert not send.Test()
        world.Barrier()
        data = bytearray(size)
        world.Recv(data, left)
        send.Wait()
        assert data == pattern(size, left)


def received_last_first():
    sends = [world.Isend(pattern(65536, tag), right, tag) for tag in range(100)]
    data = bytearray(65536)
    for tag in reversed(range(100)):
        world.Recv(data, left, tag)
        assert data == pattern(65536, tag)
    MPI.Request.Waitall(sends)


def cancels():
    for source in (left, MPI.ANY_SOURCE):
        status = MPI.Status()
        receive = world.Irecv(bytearray(8), source, 5)
        receive.Cancel()
        receive.Wait(status)
        assert status.Is_cancelled()
    world.Barrier()
    assert world.sendrecv(rank, right, 5, None, left, 5) == left


def threads():
    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    passed = []

    def exchange(tag):
        for size in SIZES * 3:
            data = bytearray(size)
            world.Sendrecv(pattern(size, rank + tag), right, tag, data, left, tag)
            assert data == pattern(size, left + tag)
        passed.append(tag)

    running = [threading.Thread(target=exchange, args=(tag,)) for tag in range(3)]
    for thread in running:
        thread.start()
    for thread in running:
        thread.join()
    assert sorted(passed) == [0, 1, 2]


for step in (collectives, matched_probes, synchronous_sends, received_last_first, cancels, threads):
    step()
    world.Barrier()
    if rank == 0:
        print("passed", step.__name__, flush=True)
