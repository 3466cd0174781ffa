// The key decoder, on any bytes and on spoiled keys whose checksum has been put right. What it accepts is then used.
#include <boost/crc.hpp>

#include "fuzz/traffic.hpp"

namespace heddle::fuzz {
namespace {

/// A serialized key ends with the CRC-32 of the rest.
Packet with_true_checksum(Packet bytes) {
  if (bytes.size() < 4) return bytes;
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size() - 4);
  const std::uint32_t sum = crc.checksum();
  std::memcpy(&bytes[bytes.size() - 4], &sum, sizeof sum);
  return bytes;
}

std::optional<Key> decode_key(Script& script, const Packet& bytes) try {
  const Key key = Key::parse(bytes);
  insist(std::ranges::equal(key.serialize(), bytes), "a key serializes to the bytes that it came from");
  if (script.flip()) return key;
  const std::uint64_t offset = script.flip() ? script.number<std::uint64_t>() : script.length();
  const std::uint64_t length = script.flip() ? script.number<std::uint64_t>() : script.length();
  const Key part = key.slice(offset, length);
  insist(part.size() == length && offset <= key.size() && length <= key.size() - offset, "a slice lies within its key");
  return part;
} catch (const Error& error) {
  insist(error.code() == Code::invalid_argument || error.code() == Code::access_denied, "a bad key is called one");
  return std::nullopt;
}

void fuzz_keys(Script& script) {
  Stage stage(script.number<std::uint8_t>());
  Traffic traffic(script, stage);
  while (!script.is_done()) {
    const Key::Serialized honest = traffic.choose_key(0).serialize();
    Packet bytes = script.below(8) == 1 ? script.bytes(script.below(64)) : Packet(honest.begin(), honest.end());
    for (std::size_t changes = script.below(4); changes > 0; --changes) script.spoil(bytes);
    if (const auto key = decode_key(script, script.below(8) == 1 ? bytes : with_true_checksum(bytes))) {
      traffic.use_key(0, *key);
      for (int turn = 0; turn < 3; ++turn) stage.run_honestly();
      traffic.reap();
    }
  }
  traffic.finish();
}

}  // namespace
}  // namespace heddle::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  heddle::fuzz::Script script(data, size);
  heddle::fuzz::fuzz_keys(script);
  return 0;
}
