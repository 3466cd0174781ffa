// Somebody else's program: it dials itself, sends its argument, and prints the provider and what arrived.
#include <heddle/heddle.hpp>
#include <iostream>
#include <span>
#include <string>

int main(int argc, char** argv) try {
  const std::string sent = argc > 1 ? argv[1] : "";
  const heddle::Context context;
  heddle::Worker worker{context};
  heddle::Listener listener = worker.listen("127.0.0.1:0");
  heddle::Endpoint near = worker.connect(listener.address()).get();
  heddle::Endpoint far = listener.accept().get();

  std::string arrived(sent.size(), '?');
  auto receive = far.recv(heddle::any_tag, std::as_writable_bytes(std::span(arrived)));
  near.send(1, std::as_bytes(std::span(sent))).get();
  receive.get();
  std::cout << far.info().provider << ": " << arrived << '\n';
} catch (const heddle::Error& error) {
  std::cerr << "caught: " << error.what() << '\n';
  return 3;
}
