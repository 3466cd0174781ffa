// An all-to-all over Heddle, in an MPI program. MPI swaps the addresses, and checks the result.
//
// Usage: mpirun -n RANKS mpi-alltoall [BYTES_FOR_EACH_RANK [HOST_TO_LISTEN_ON]]
// Between hosts, the ranks need a secret: mpirun -x HEDDLE_SECURITY_SECRET_FILE=FILE ...
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <heddle/heddle.hpp>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Address = std::array<char, 320>;

struct World {
  int rank = 0;
  int size = 0;
};

/// An endpoint to each other rank, by its number. Each dials those below it, and says who it is in its greeting.
std::vector<heddle::Endpoint> connect_all(heddle::Worker& worker, World world, const std::string& host) {
  heddle::Listener listener = worker.listen(host + ":0");
  Address own{};
  listener.address().copy(own.data(), own.size() - 1);
  std::vector<Address> addresses(world.size);
  MPI_Allgather(own.data(), sizeof own, MPI_BYTE, addresses.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);

  // A wait for any operation makes progress on them all, so no order of dials and accepts can deadlock.
  const heddle::ConnectOptions options{.greeting = std::to_string(world.rank)};
  std::vector<heddle::Operation<heddle::Endpoint>> dials;
  dials.reserve(world.rank);
  for (int rank = 0; rank < world.rank; ++rank) dials.push_back(worker.connect(addresses[rank].data(), options));
  std::vector<heddle::Endpoint> peers(world.size);
  for (int higher = world.rank + 1; higher < world.size; ++higher) {
    const heddle::Endpoint peer = listener.accept({.timeout = 60s}).get();
    peers.at(std::stoul(peer.info().greeting)) = peer;
  }
  for (int rank = 0; rank < world.rank; ++rank) peers[rank] = dials[rank].get();
  return peers;
}

void all_to_all(std::span<heddle::Endpoint> peers, World world, heddle::Bytes out, heddle::MutableBytes in) {
  constexpr heddle::Tag tag = 1;
  const std::size_t length = out.size() / world.size;
  std::vector<heddle::Operation<heddle::Received>> receives;
  std::vector<heddle::Operation<>> sends;
  // Each rank starts with its neighbour, so that they do not all turn to the same one first.
  for (int step = 1; step < world.size; ++step) {
    const std::size_t rank = (world.rank + step) % world.size;
    receives.push_back(peers[rank].recv(tag, in.subspan(rank * length, length)));
    sends.push_back(peers[rank].send(tag, out.subspan(rank * length, length)));
  }
  std::copy_n(out.data() + world.rank * length, length, in.data() + world.rank * length);
  for (auto& receive : receives) receive.get();
  for (auto& send : sends) send.get();
}

/// Heddle makes no progress inside a blocking MPI call, so peers that still need this rank would wait for ever.
void finish(MPI_Request& request, heddle::Worker& worker) {
  for (int done = 0; done == 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE)) worker.wait_for(100us);
}

void run(World world, std::size_t length, const std::string& host) {
  if (length > 1 << 30) throw std::length_error("at most 1 GiB for each rank");
  heddle::Worker worker{heddle::Context{}};
  std::vector<heddle::Endpoint> peers = connect_all(worker, world, host);

  std::vector<std::byte> out(length * world.size);
  std::vector<std::byte> by_heddle(out.size());
  std::vector<std::byte> by_mpi(out.size());
  std::ranges::generate(out, [random = std::minstd_rand(world.rank + 1)]() mutable { return std::byte(random()); });
  all_to_all(peers, world, out, by_heddle);

  const int count = static_cast<int>(length);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ialltoall(out.data(), count, MPI_BYTE, by_mpi.data(), count, MPI_BYTE, MPI_COMM_WORLD, &request);
  finish(request, worker);
  if (by_heddle != by_mpi) throw std::runtime_error("Heddle and MPI disagree");

  const heddle::Endpoint& next = peers[(world.rank + 1) % world.size];
  std::printf("rank %d: %zu bytes from each of %d ranks, on %s, agree with MPI_Ialltoall\n", world.rank, length,
              world.size, next ? next.info().provider.c_str() : "no provider");
  worker.shutdown().get();
}

}  // namespace

int main(int argc, char** argv) {
  // Heddle may start a thread, which never calls MPI.
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  World world;
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  try {
    run(world, heddle::parse_size(argc > 1 ? argv[1] : "1M"), argc > 2 ? argv[2] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", world.rank, error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
