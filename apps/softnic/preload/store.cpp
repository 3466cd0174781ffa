#include "preload/store.hpp"

#include <cstring>

namespace softnic {
namespace {

// Numbered as in the VEX and EVEX prefixes.
enum class Prefix { none, x66, xf3, xf2 };
enum class Map { plain, x0f, x0f38, x0f3a };

/// What the legacy, REX, VEX and EVEX prefixes have in common.
struct Encoding {
  Prefix prefix = Prefix::none;
  Map map = Map::plain;
  bool wide = false;
  bool masked = false;
  unsigned reg_high = 0;
  unsigned index_high = 0;
  unsigned base_high = 0;
  size_t vector_size = 16;
};

class Cursor {
 public:
  explicit Cursor(const uint8_t* code) : start_(code), at_(code) {}

  uint8_t peek() const { return *at_; }
  size_t length() const { return static_cast<size_t>(at_ - start_); }

  template <class T = uint8_t>
  T take() {
    T value;
    std::memcpy(&value, at_, sizeof value);
    at_ += sizeof value;
    return value;
  }

  bool skip(uint8_t byte) {
    if (*at_ != byte) return false;
    ++at_;
    return true;
  }

 private:
  const uint8_t* start_;
  const uint8_t* at_;
};

unsigned if_clear(unsigned byte, unsigned mask, unsigned value) { return byte & mask ? 0 : value; }

Encoding take_short_vex(Cursor& cursor) {
  const unsigned byte = cursor.take();
  return {.prefix = static_cast<Prefix>(byte & 3),
          .map = Map::x0f,
          .reg_high = if_clear(byte, 0x80, 8),
          .vector_size = byte & 4 ? 32U : 16U};
}

Encoding take_long_vex(Cursor& cursor, bool evex) {
  const unsigned first = cursor.take();
  const unsigned second = cursor.take();
  Encoding encoding{.prefix = static_cast<Prefix>(second & 3),
                    .map = static_cast<Map>(first & 7),
                    .wide = (second & 0x80) != 0,
                    .reg_high = if_clear(first, 0x80, 8),
                    .vector_size = second & 4 ? 32U : 16U};
  if (!evex) return encoding;
  const unsigned third = cursor.take();
  encoding.masked = (third & 7) != 0;
  encoding.reg_high |= if_clear(first, 0x10, 16);
  encoding.vector_size = size_t{16} << (third >> 5 & 3);
  return encoding;
}

Encoding take_encoding(Cursor& cursor) {
  Encoding encoding;
  for (;;) {
    if (cursor.skip(0x66)) {
      encoding.prefix = Prefix::x66;
    } else if (cursor.skip(0xf3)) {
      encoding.prefix = Prefix::xf3;
    } else if (cursor.skip(0xf2)) {
      encoding.prefix = Prefix::xf2;
    } else if (!cursor.skip(0x2e) && !cursor.skip(0x3e)) {  // Assemblers pad with these.
      break;
    }
  }
  if (cursor.skip(0xc5)) return take_short_vex(cursor);
  if (cursor.skip(0xc4)) return take_long_vex(cursor, false);
  if (cursor.skip(0x62)) return take_long_vex(cursor, true);
  if ((cursor.peek() & 0xf0) == 0x40) {
    const unsigned rex = cursor.take();
    encoding.wide = rex & 8;
    encoding.reg_high = (rex & 4) << 1;
    encoding.index_high = (rex & 2) << 2;
    encoding.base_high = (rex & 1) << 3;
  }
  if (!cursor.skip(0x0f)) return encoding;
  encoding.map = Map::x0f;
  if (cursor.skip(0x38)) {
    encoding.map = Map::x0f38;
  } else if (cursor.skip(0x3a)) {
    encoding.map = Map::x0f3a;
  }
  return encoding;
}

Store::Address take_address(Cursor& cursor, const Encoding& encoding, unsigned modrm) {
  constexpr unsigned has_sib = 4;
  constexpr unsigned no_index = 4;
  constexpr unsigned no_base = 5;
  const unsigned mode = modrm >> 6;
  unsigned base = modrm & 7;
  Store::Address address{.from_next_instruction = mode == 0 && base == no_base};
  if (base == has_sib) {
    const unsigned sib = cursor.take();
    if (const unsigned index = (sib >> 3 & 7) | encoding.index_high; index != no_index) address.index = index;
    address.scale = 1U << (sib >> 6);
    base = sib & 7;
  }
  if (mode != 0 || base != no_base) address.base = base | encoding.base_high;
  if (mode == 1) address.displacement = int64_t{cursor.take<int8_t>()};
  if (mode == 2 || !address.base) address.displacement = cursor.take<int32_t>();
  return address;
}

constexpr unsigned key(Map map, unsigned opcode) { return static_cast<unsigned>(map) << 8 | opcode; }

/// The source and size of an opcode; size 0 if it is no store.
Store classify(const Encoding& encoding, unsigned opcode) {
  using enum Store::Source;
  const Prefix prefix = encoding.prefix;
  const size_t word = encoding.wide ? 8 : 4;
  const auto when = [](bool condition, size_t size) { return condition ? size : 0; };
  switch (key(encoding.map, opcode)) {
    case key(Map::plain, 0x89):  // mov
    case key(Map::x0f, 0xc3):    // movnti
    case key(Map::x0f38, 0xf9):  // movdiri
      return {.size = when(prefix == Prefix::none, word), .source = integer};
    case key(Map::plain, 0xc7):  // mov
      return {.size = when(prefix == Prefix::none, word), .source = constant};
    case key(Map::x0f38, 0xf1):  // movbe
      return {.size = when(prefix == Prefix::none, word), .source = swapped_integer};
    case key(Map::x0f38, 0xf8):  // movdir64b
      return {.size = when(prefix == Prefix::x66, 64), .source = memory};
    case key(Map::x0f, 0x11):  // movups, movupd, movsd
      return {.size = prefix == Prefix::xf2 ? 8 : when(prefix != Prefix::xf3, encoding.vector_size), .source = vector};
    case key(Map::x0f, 0x29):  // movaps, movapd
    case key(Map::x0f, 0x2b):  // movntps, movntpd
      return {.size = when(prefix == Prefix::none || prefix == Prefix::x66, encoding.vector_size), .source = vector};
    case key(Map::x0f, 0x7f):  // movdqa, movdqu
    case key(Map::x0f, 0xe7):  // movntdq
      return {.size = when(prefix != Prefix::none, encoding.vector_size), .source = vector};
    case key(Map::x0f, 0x13):  // movlps
      return {.size = 8, .source = vector};
    case key(Map::x0f, 0x17):  // movhps
      return {.size = 8, .source = vector, .offset = 8};
    case key(Map::x0f, 0xd6):  // movq
      return {.size = when(prefix == Prefix::x66, 8), .source = vector};
    case key(Map::x0f, 0x7e):    // movd, movq
    case key(Map::x0f3a, 0x16):  // pextrd, pextrq
      return {.size = when(prefix == Prefix::x66, word), .source = vector};
    case key(Map::x0f3a, 0x19):  // vextractf128
    case key(Map::x0f3a, 0x39):  // vextracti128
      return {.size = 16, .source = vector};
    default: return {};
  }
}

}  // namespace

std::optional<Store> decode_store(const uint8_t* code) {
  Cursor cursor{code};
  const Encoding encoding = take_encoding(cursor);
  Store store = classify(encoding, cursor.take());
  if (store.size == 0 || encoding.masked) return std::nullopt;

  const unsigned modrm = cursor.take();
  store.number = (modrm >> 3 & 7) | encoding.reg_high;
  store.address = take_address(cursor, encoding, modrm);
  if (store.source == Store::Source::constant) store.constant = cursor.take<int32_t>();
  if (encoding.map == Map::x0f3a) store.offset = cursor.take() * store.size % encoding.vector_size;
  store.length = cursor.length();
  return store;
}

}  // namespace softnic
