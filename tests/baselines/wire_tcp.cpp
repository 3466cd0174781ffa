// Prints what two tcp peers agree on.
#include "hex.hpp"
#include "wire.hpp"

int main() {
  using namespace heddle::baseline;
  using namespace heddle::tcp;
  show("address", hex_of(format_version));
  show("header of a message", hex_of(Header::of(Kind::message, 0x010203)));
  show("header of a control frame", hex_of(Header::of(Kind::control, 0x0102)));
  show("a read", hex_of(Header::of(Kind::read, sizeof(Read))) + hex_of(Read{.key = 1, .address = 2, .length = 3}));
  show("header of a reply", hex_of(Header::of(Kind::reply, 0x010203)));
  std::printf("longest message: %zu\nlongest control frame: %zu\n", longest_message, longest_control);
  std::printf("longest read: %zu\nmost reads unanswered: %u\n", longest_read, most_reads);
}
