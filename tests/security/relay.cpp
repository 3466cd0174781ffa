#include "security/relay.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t record_header = 5;

std::size_t two_bytes_at(const std::string& bytes, std::size_t at) {
  return static_cast<unsigned char>(bytes.at(at)) << 8 | static_cast<unsigned char>(bytes.at(at + 1));
}

void forward(const std::string& bytes, const Wire& from, Wire& to) {
  to.write(bytes);
  if (from.has_ended() && !to.has_unsent()) ::shutdown(to.descriptor(), SHUT_WR);
}

}  // namespace

void Relay::pass_on() {
  if (Wire dialler = port_.accept()) paths_.push_back({std::move(dialler), Wire::to(target_)});
  for (Path& path : paths_) {
    const std::string up = path.dialler.read();
    from_diallers += up;
    forward(edit ? edited(path, up) : up, path.dialler, path.listener);
    const std::string down = path.listener.read();
    from_listener += down;
    forward(down, path.listener, path.dialler);
  }
}

std::string Relay::edited(Path& path, const std::string& bytes) const {
  path.unfinished += bytes;
  std::string result;
  for (std::string record; !(record = take_record(path.unfinished)).empty(); result += record)
    edit(record, path.records++);
  return result;
}

std::string take_record(std::string& bytes) {
  if (bytes.size() < record_header || bytes.size() < record_header + two_bytes_at(bytes, 3)) return "";
  std::string record = bytes.substr(0, record_header + two_bytes_at(bytes, 3));
  bytes.erase(0, record.size());
  return record;
}

// RFC 8446, section 4.1.2.
std::string without_extension(std::string client_hello, std::size_t type) {
  std::size_t list = record_header + 4 + 2 + 32;  // the message's header, the version and the random bytes
  list += 1 + client_hello.at(list);              // the session
  list += 2 + two_bytes_at(client_hello, list);   // the ciphers
  list += 1 + client_hello.at(list);              // the compression
  std::size_t at = list + 2;
  while (two_bytes_at(client_hello, at) != type) at += 4 + two_bytes_at(client_hello, at + 2);
  client_hello.erase(at, 4 + two_bytes_at(client_hello, at + 2));
  // Each of these lengths counts all that follows it.
  for (const std::size_t field : {std::size_t{3}, record_header + 2, list}) {
    const std::size_t length = client_hello.size() - field - 2;
    client_hello[field] = static_cast<char>(length >> 8);
    client_hello[field + 1] = static_cast<char>(length);
  }
  return client_hello;
}

}  // namespace heddle::test
