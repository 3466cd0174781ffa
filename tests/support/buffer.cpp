#include "support/buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace heddle::test {
namespace {

constexpr std::byte blank{0xee};

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

}  // namespace

void fill(MutableBytes bytes, std::uint64_t seed) {
  if (is_on_device(bytes)) {
    std::vector<std::byte> pattern(bytes.size());
    fill(pattern, seed);
    return overwrite(bytes, pattern);
  }
  std::uint64_t state = seed * 0x9e3779b97f4a7c15 + 1;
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
}

bool has_pattern(Bytes bytes, std::uint64_t seed) {
  std::vector<std::byte> expected(bytes.size());
  fill(expected, seed);
  return are_equal(bytes, expected);
}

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
  Buffer expected = on_host(size());
  fill(expected.bytes().subspan(offset, length), seed);
  if (are_equal(whole_, expected.whole_)) return "";
  const std::vector<std::byte> found = contents(whole_);
  const auto wrong = std::ranges::mismatch(found, expected.whole_).in1;
  return "wrong byte at " + std::to_string(wrong - found.begin() - static_cast<std::ptrdiff_t>(guard_size)) + " of " +
         std::to_string(expected.bytes().size());
}

}  // namespace heddle::test
