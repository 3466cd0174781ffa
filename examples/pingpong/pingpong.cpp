// Start `pingpong listen :7000` on one host, and then `pingpong connect HOST:7000` on another.
// Give both the same secret first: export HEDDLE_SECURITY_SECRET_FILE=FILE
#include <heddle/heddle.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  const std::string_view role = argc == 3 ? argv[1] : "";
  if (role != "listen" && role != "connect") throw std::runtime_error("usage: pingpong listen|connect HOST:PORT");
  const bool is_server = role == "listen";

  heddle::Context context;         // settings: defaults < heddle.toml < HEDDLE_* < code
  heddle::Worker worker{context};  // one thread at a time, no locks
  heddle::Listener listener;
  if (is_server) {
    listener = worker.listen(argv[2]);
    std::cout << "listening at " << listener.address() << '\n' << std::flush;
  }
  heddle::Endpoint peer = is_server ? listener.accept().get() : worker.connect(argv[2]).get();

  constexpr heddle::Tag tag = 42;
  std::uint64_t hits = 0;
  for (int round = 0; round < 1000; ++round) {
    if (is_server) peer.recv(tag, heddle::bytes_of(hits)).get();
    ++hits;
    peer.send(tag, heddle::bytes_of(hits)).get();  // any host memory, any size
    if (!is_server) peer.recv(tag, heddle::bytes_of(hits)).get();
  }
  peer.close().get();  // succeeds only if all was delivered
  std::cout << hits << " hits over " << peer.info().provider << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
