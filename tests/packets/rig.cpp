#include "rig.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace heddle::test {
namespace {

PacketOptions on_device(const char* device, PacketOptions options) {
  options.device = device;
  return options;
}

}  // namespace

Context context_for(const std::string& provider, std::string* log) {
  Settings settings;
  settings.set("provider", provider);
  return Context(settings, [log](LogLevel, std::string_view line) {
    if (log) *log += line;
  });
}

Queue::Queue(const char* device, PacketOptions options, const Context& context)
    : PacketQueue(context, on_device(device, std::move(options))) {}

Octets plain_frame(std::uint32_t serial, std::size_t length) {
  Octets frame{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x88, 0xb5};
  while (frame.size() < length) frame.push_back((serial >> frame.size() % 4 * 8) + frame.size());
  return frame;
}

std::vector<Octets> plain_frames(std::uint32_t first, std::size_t count) {
  std::vector<Octets> frames(count);
  std::ranges::generate(frames, [&] { return plain_frame(first++); });
  return frames;
}

Octets octets_of(const Packet& packet) {
  const auto* start = reinterpret_cast<const std::uint8_t*>(packet.bytes().data());
  return {start, start + packet.bytes().size()};
}

void send_all(PacketQueue& queue, const std::vector<Octets>& frames) {
  // More than a provider takes at once.
  std::array<Packet, 100> burst;
  for (auto next = frames.begin(); next != frames.end();) {
    std::span rest = queue.allocate(std::span(burst).first(std::min<std::size_t>(burst.size(), frames.end() - next)));
    if (rest.empty()) REQUIRE(queue.wait_for(patience) == Code::ok);
    for (Packet& packet : rest) {
      packet.resize(next->size());
      std::memcpy(packet.bytes().data(), next->data(), next->size());
      ++next;
    }
    while (!rest.empty()) {
      const Sent sent = queue.send(rest);
      rest = rest.subspan(sent.count);
      REQUIRE((sent.status == Code::full ? queue.wait_for(patience) : sent.status) == Code::ok);
    }
  }
  REQUIRE(queue.flush(patience) == Code::ok);
}

std::vector<Octets> receive_exactly(PacketQueue& queue, std::size_t count) {
  std::vector<Octets> frames;
  std::array<Packet, 100> burst;
  while (frames.size() < count) {
    REQUIRE(queue.wait_for(patience) == Code::ok);
    for (Packet& packet : queue.receive(std::span(burst).first(std::min(burst.size(), count - frames.size())))) {
      frames.push_back(octets_of(packet));
      packet.reset();
    }
  }
  return frames;
}

}  // namespace heddle::test
