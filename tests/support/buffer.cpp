#include "support/buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace heddle::test {
namespace {

constexpr std::byte blank{0xee};

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

class Pattern {
 public:
  explicit Pattern(std::uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15 + 1) {}

  /// All but the last must be whole words.
  void operator()(MutableBytes bytes) {
    std::uint64_t state = state_;
    for (std::size_t offset = 0; offset < bytes.size(); offset += 8) {
      state = state * 6364136223846793005 + 1442695040888963407;
      // The cleared bit keeps every byte from looking blank.
      const std::uint64_t word = (state ^ state >> 32) & 0xfdfdfdfdfdfdfdfd;
      if (bytes.size() - offset >= 8) {
        std::memcpy(bytes.data() + offset, &word, 8);
      } else {
        std::memcpy(bytes.data() + offset, &word, bytes.size() - offset);
      }
    }
    state_ = state;
  }

 private:
  std::uint64_t state_;
};

void make_blank(MutableBytes bytes) { wipe(bytes, blank); }

/// How many of the bytes, from the first, are what `make` writes. It goes in small steps, since fresh pages for a whole
/// copy would cost more than the comparison.
template <class Make>
std::size_t count_right(Bytes bytes, Make make) {
  std::array<std::byte, 16384> expected;
  std::vector<std::byte> fetched;
  if (is_on_device(bytes)) bytes = fetched = contents(bytes);
  for (std::size_t done = 0; done < bytes.size(); done += expected.size()) {
    const Bytes part = bytes.subspan(done, std::min(expected.size(), bytes.size() - done));
    make(MutableBytes(expected).first(part.size()));
    if (std::memcmp(part.data(), expected.data(), part.size()) != 0)
      return done + (std::ranges::mismatch(part, expected).in1 - part.begin());
  }
  return bytes.size();
}

}  // namespace

void fill(MutableBytes bytes, std::uint64_t seed) {
  if (!is_on_device(bytes)) return Pattern{seed}(bytes);
  std::vector<std::byte> pattern(bytes.size());
  Pattern{seed}(pattern);
  overwrite(bytes, pattern);
}

bool has_pattern(Bytes bytes, std::uint64_t seed) { return count_right(bytes, Pattern(seed)) == bytes.size(); }

Pages::Pages(std::size_t size, int file) {
  void* start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
  require(start != MAP_FAILED, "mmap");
  bytes_ = {static_cast<std::byte*>(start), size};
}

Pages::~Pages() { ::munmap(bytes_.data(), bytes_.size()); }

void Pages::make_read_only() const { require(::mprotect(bytes_.data(), bytes_.size(), PROT_READ) == 0, "mprotect"); }

void Pages::unmap_last_page() const {
  const auto page = static_cast<std::size_t>(::getpagesize());
  require(::munmap(bytes_.last(page).data(), page) == 0, "munmap");
}

Buffer::Buffer(std::size_t size, Memory device)
    : device_(std::move(device)),
      host_(device_.bytes().empty() ? size + 2 * guard_size : 0, blank),
      whole_(host_.empty() ? device_.bytes() : host_) {
  if (host_.empty()) wipe(whole_, blank);
}

Buffer::Buffer(std::size_t size) : Buffer(size, OnDevice::allocate(size + 2 * guard_size)) {}

Buffer::Buffer(std::size_t size, std::uint64_t seed) : Buffer(size) { fill(bytes(), seed); }

Buffer Buffer::on_host(std::size_t size, std::uint64_t seed) {
  Buffer buffer = on_host(size);
  fill(buffer.bytes(), seed);
  return buffer;
}

std::string Buffer::fault(std::uint64_t seed, std::size_t offset, std::size_t length) const {
  const std::size_t start = guard_size + offset;
  std::size_t right = count_right(whole_.first(start), make_blank);
  if (right == start) right += count_right(whole_.subspan(start, length), Pattern(seed));
  if (right == start + length) right += count_right(whole_.subspan(right), make_blank);
  if (right == whole_.size()) return "";
  return "wrong byte at " + std::to_string(static_cast<std::ptrdiff_t>(right - guard_size)) + " of " +
         std::to_string(size());
}

}  // namespace heddle::test
