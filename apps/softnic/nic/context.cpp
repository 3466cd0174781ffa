#include "nic/context.hpp"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <vector>

namespace softnic {

bool Memory::whole(ssize_t done, size_t wanted) {
  if (done == 0) gone_ = true;  // A mere hole in the address space gives EIO.
  return done == static_cast<ssize_t>(wanted);
}

bool Memory::read(uint64_t address, MutableBytes to) {
  return to.empty() || whole(pread(file_.get(), to.data(), to.size(), static_cast<off_t>(address)), to.size());
}

bool Memory::write(uint64_t address, Bytes from) {
  return from.empty() || whole(pwrite(file_.get(), from.data(), from.size(), static_cast<off_t>(address)), from.size());
}

bool Memory::write_in_order(uint64_t address, Bytes from) {
  if (from.empty()) return true;
  return write(address, from.first(from.size() - 1)) && write(address + from.size() - 1, from.last(1));
}

std::optional<uint32_t> Memory::read_record(uint64_t address) {
  // The kernel may copy byte by byte, so a value counts only once it has been seen twice running.
  for (std::optional<uint32_t> previous;;) {
    uint32_t value = 0;
    if (!read(address, std::as_writable_bytes(std::span{&value, 1}))) return std::nullopt;
    if (value == previous) return be32toh(value);
    previous = value;
  }
}

EventPipe::EventPipe(Descriptor write_end, size_t event_size)
    : write_end_(std::move(write_end)), event_size_(event_size) {
  fcntl(write_end_.get(), F_SETFL, O_NONBLOCK);
}

bool EventPipe::post(Bytes event) {
  const int pipe = write_end_.get();
  const auto put = [&] { return write(pipe, event.data(), event.size()) > 0 || errno == EPIPE; };
  // The kernel's queue has no limit. A pipe can grow to hold an event for each queue that a fabric may have.
  const auto grow = [&] {
    const int size = fcntl(pipe, F_GETPIPE_SZ);
    return static_cast<size_t>(size) < max_queues * event_size_ && fcntl(pipe, F_SETPIPE_SZ, 2 * size) > 0;
  };
  return put() || (grow() && put());
}

uint32_t EventPipe::withdraw(uint64_t user_handle) {
  // A read end of our own, because whether the process's one blocks is for the process to choose.
  const auto path = fmt::format("/proc/self/fd/{}", write_end_.get());
  const Descriptor read_end{open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!read_end) throw std::system_error(errno, std::generic_category(), "cannot reopen an event pipe");

  std::vector<std::byte> unread(static_cast<size_t>(fcntl(read_end.get(), F_GETPIPE_SZ)));
  const ssize_t size = read(read_end.get(), unread.data(), unread.size());
  uint32_t withdrawn = 0;
  for (size_t at = 0; static_cast<ssize_t>(at) < size; at += event_size_) {
    if (std::memcmp(&unread[at], &user_handle, sizeof user_handle) == 0) {
      ++withdrawn;
    } else {
      post({&unread[at], event_size_});
    }
  }
  return withdrawn;
}

}  // namespace softnic
