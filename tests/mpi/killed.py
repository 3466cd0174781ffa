"""Rank 1 is killed while rank 0 has a receive from it and a long send to it under way."""

import os
import signal

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 1:
    world.Probe(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)

for name, request in (("receive", world.Irecv(bytearray(8), 1, 2)), ("send", world.Isend(bytearray(1 << 20), 1, 1))):
    try:
        request.Wait()
    except MPI.Exception:
        print("the", name, "failed", flush=True)
# To finalize would wait for the dead.
os._exit(0)
