#include "heddle/key.hpp"

#include <boost/crc.hpp>
#include <cstring>

#include "base/failure.hpp"
#include "memory/range.hpp"

namespace heddle {
namespace {

// A serialized key is its fields, little-endian, and then their CRC-32.
static_assert(sizeof(detail::KeyFields) + sizeof(std::uint32_t) == Key::serialized_size);

std::uint32_t checksum(const detail::KeyFields& fields) noexcept {
  boost::crc_32_type crc;
  crc.process_bytes(&fields, sizeof fields);
  return crc.checksum();
}

}  // namespace

Key Key::parse(Bytes bytes) {
  if (bytes.size() != serialized_size) {
    detail::raise(Code::invalid_argument, "not a key: it has {} bytes, and a key has {}", bytes.size(),
                  serialized_size);
  }
  Key key;
  std::uint32_t sum = 0;
  std::memcpy(&key.fields_, bytes.data(), sizeof key.fields_);
  std::memcpy(&sum, bytes.data() + sizeof key.fields_, sizeof sum);
  if (sum != checksum(key.fields_))
    detail::raise(Code::invalid_argument, "not a key, or a garbled one: wrong checksum");
  if (key.fields_.version != detail::KeyFields{}.version) {
    detail::raise(Code::invalid_argument,
                  "the key is of version {}, and this Heddle knows version {}. Upgrade the older", key.fields_.version,
                  detail::KeyFields{}.version);
  }
  return key;
}

Key::Serialized Key::serialize() const noexcept {
  Serialized bytes;
  const std::uint32_t sum = checksum(fields_);
  std::memcpy(bytes.data(), &fields_, sizeof fields_);
  std::memcpy(bytes.data() + sizeof fields_, &sum, sizeof sum);
  return bytes;
}

Key Key::slice(std::uint64_t offset, std::uint64_t length) const {
  if (!detail::lies_within(offset, length, fields_.length)) {
    detail::raise(Code::access_denied, "cannot slice {} bytes at offset {} from a key that covers {} bytes", length,
                  offset, fields_.length);
  }
  Key part = *this;
  part.fields_.address += offset;
  part.fields_.length = length;
  return part;
}

}  // namespace heddle
