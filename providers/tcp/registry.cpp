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
  registration.remote_key = secret << 32 | registration.local_key;
  registration.readable = readable;
  return registration;
}

void Registry::remove(Registration& registration) noexcept {
  registration.readable = {};
  registration.next_free = std::exchange(free_, &registration);
}

Registration* Registry::find(const Read& read) noexcept {
  const auto place = static_cast<std::uint32_t>(read.key);
  if (place >= table_.size()) return nullptr;
  Registration& found = table_[place];
  const std::size_t size = found.readable.size();
  const bool is_within = read.offset < size && read.length != 0 && read.length <= size - read.offset;
  return found.remote_key == read.key && is_within ? &found : nullptr;
}

}  // namespace heddle::tcp
