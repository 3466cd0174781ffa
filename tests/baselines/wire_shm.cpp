// Prints what two shm peers agree on beyond the structs of layout.hpp.
#include <sys/socket.h>
#include <sys/un.h>

#include <vector>

#include "doorbell.hpp"
#include "hex.hpp"
#include "registry.hpp"

int main() {
  using namespace heddle::baseline;
  using namespace heddle::shm;
  std::vector<std::byte> memory(Half::size_of_both(least_ring));
  std::printf("shared bytes with the least ring: %zu\n", memory.size());
  const auto offset = [&](const void* part) { return static_cast<const std::byte*>(part) - memory.data(); };
  for (const bool is_dialler : {true, false}) {
    const Half half(memory.data(), least_ring, is_dialler);
    std::printf("the %s control block and ring: %td %td\n", is_dialler ? "dialler's" : "listener's",
                offset(half.control), offset(half.ring.data()));
  }
  show("stamp of a write of 1 byte", hex_of(stamp_of(Kind::write, 1)));
  for (const std::size_t payload : {short_payload, short_payload + 1, medium_payload, medium_payload + 1}) {
    std::printf("a payload of %zu: header at %zu, in a record of %zu\n", payload, header_offset(payload),
                record_size(payload));
  }
  show("sleep states",
       hex(std::array{SleepState::awake, SleepState::spinning, SleepState::wants_records, SleepState::wants_room_too}));

  Permit permit{};
  permit.remote_address = 0x11;
  permit.remote_key = Permit::of_region | 0x22;
  permit.length = 0x33;
  permit.access = 0x44;
  show("a region's permit", hex_of(permit));
  show("place of a key's permit", hex_of(Registry::address_of(0x1122334455667788, 0)));

  // The name is this host's, so each run needs its own.
  PeerSocket socket;
  socket.listen({static_cast<std::uint64_t>(::getpid()) << 32 | 0x0123abcd, 0x456789ef});
  sockaddr_un name{};
  socklen_t length = sizeof name;
  if (::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&name), &length) != 0) return 1;
  std::string text(name.sun_path + 1, length - offsetof(sockaddr_un, sun_path) - 1);
  show("abstract socket", " " + text.replace(text.find("0123abcd") - 8, 8, "xxxxxxxx"));
}
