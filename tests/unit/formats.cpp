// Keys, control frames and addresses: all that is parsed from outside.
#include "base/address.hpp"
#include "heddle/key.hpp"
#include "support/checks.hpp"
#include "wire/frame.hpp"

namespace heddle::test {

using detail::Address;
using detail::Frame;
using detail::FrameKind;

TEST_CASE("a key survives serializing, and any flipped bit or other length is refused") {
  const Key key = Key({.address = 1000, .length = 100, .secret = 7, .connection = 9, .access = 1}).slice(10, 20);
  Key::Serialized bytes = key.serialize();
  const Key back = Key::parse(bytes);
  CHECK(back.serialize() == bytes);
  CHECK(back.size() == 20);
  CHECK(back.allows(Access::read));
  CHECK(!back.allows(Access::read_write));
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    bytes[bit / 8] ^= std::byte{1} << bit % 8;
    CHECK(thrown_by([&] { (void)Key::parse(bytes); }) == Mentions{"garbled"});
    bytes[bit / 8] ^= std::byte{1} << bit % 8;
  }
  CHECK(thrown_by([&] { (void)Key::parse(std::span(bytes).first(35)); }) == Mentions{"35 bytes"});
  CHECK(thrown_by([] { (void)Key::parse(Key::Serialized{}); }) == Code::invalid_argument);
}

TEST_CASE("a key of another version is refused as such") {
  CHECK(thrown_by([] { (void)Key::parse(Key({.version = 2}).serialize()); }) == Mentions{"version 2"});
}

TEST_CASE("a slice cannot reach past its key") {
  const Key key({.length = 100});
  CHECK(key.slice(100, 0).size() == 0);
  CHECK(thrown_by([&] { (void)key.slice(90, 11); }) == Mentions{"11 bytes at offset 90 from a key that covers 100"});
  CHECK(thrown_by([&] { (void)key.slice(2, ~std::uint64_t{0}); }) == Code::access_denied);
}

TEST_CASE("a frame is taken only when whole, and cannot be read past its end") {
  const std::string bytes = Frame::encode(FrameKind::decline, std::uint32_t{7}, std::string("no"));
  std::string input;
  for (const char byte : bytes) {
    CHECK(!Frame::take_from(input));
    input += byte;
  }
  input += "HE";
  auto frame = Frame::take_from(input);
  REQUIRE(frame);
  CHECK(input == "HE");
  CHECK(frame->kind() == FrameKind::decline);
  CHECK(frame->field<std::uint32_t>() == 7);
  CHECK(frame->text() == "no");
  CHECK(thrown_by([&] { frame->field<char>(); }) == Code::protocol_error);
  CHECK(thrown_by([] { Frame(FrameKind::hello, "\xff\xff\xff\xff.").text(); }) == Code::protocol_error);
}

TEST_CASE("what cannot be a frame is refused at once") {
  const auto fault = [](std::string input) { return thrown_by([&] { Frame::take_from(input); }); };
  CHECK(fault("G") == Mentions{"does not speak"});
  CHECK(fault(std::string("HEDL\1\0\1\0\0\0\0\0", 12)) == Mentions{"versions of Heddle's protocol, 1 and 2"});
  CHECK(fault(std::string("HEDL\2\0\1\0\1\x20\0\0", 12)) == Mentions{"8193 bytes, and the limit is 8192"});
}

TEST_CASE("an address is a host, an IP address or an interface, and a port") {
  CHECK(Address::resolve("127.0.0.1:80").front().text() == "127.0.0.1:80");
  CHECK(Address::resolve("[::1]:65535").front().text() == "[::1]:65535");
  CHECK(Address::resolve("[::ffff:127.0.0.2]:1").front().text() == "127.0.0.2:1");
  CHECK(Address::resolve("lo:5").front().text() == "127.0.0.1:5");
  CHECK(Address::resolve(":5").front().is_wildcard());
  CHECK(!Address::resolve("127.0.0.1:5").front().is_wildcard());
  for (const char* bad :
       {"", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1", "::1:80", "[::1]", "a b:1"}) {
    CAPTURE(std::string(bad));
    CHECK(thrown_by([&] { Address::resolve(bad); }) == Mentions{"write HOST:PORT"});
  }
}

}  // namespace heddle::test
