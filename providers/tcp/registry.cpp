#include "registry.hpp"

#include <utility>

namespace heddle::tcp {

Registration& Registry::add(std::span<const std::byte> readable) {
  const std::uint64_t secret = random_.next();
  if (!free_) {
    free_ = &table_.emplace_back();
    free_->local_key = table_.size() - 1;
  }
  Registration& registration = *std::exchange(free_, free_->next_free);
  registration.remote_key = registration.local_key;
  registration.remote_address = secret >> 1;
  registration.readable = readable;
  return registration;
}

void Registry::remove(Registration& registration) noexcept {
  registration.readable = {};
  registration.next_free = std::exchange(free_, &registration);
}

Registration* Registry::find(const Read& read) noexcept {
  if (read.key >= table_.size()) return nullptr;
  Registration& found = table_[read.key];
  const std::size_t size = found.readable.size();
  const std::uint64_t offset = read.address - found.remote_address;
  return offset < size && read.length != 0 && read.length <= size - offset ? &found : nullptr;
}

}  // namespace heddle::tcp
