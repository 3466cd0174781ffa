#include "nic/dmabuf.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace softnic {

std::unique_ptr<Dmabuf> Dmabuf::attach(Descriptor file) {
  std::error_code ignored;
  const std::string name = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), ignored);
  struct stat status{};
  if (!name.starts_with("/memfd:") || fstat(file.get(), &status) != 0) return nullptr;

  auto dmabuf = std::make_unique<Dmabuf>();
  dmabuf->size_ = static_cast<uint64_t>(status.st_size);
  if (name.starts_with(fmt::format("/memfd:{} ", gpu_file_name)) && dmabuf->size_ == gpu_file_size) {
    dmabuf->log_ = map_write_log(file.get());
    if (!dmabuf->log_ || !dmabuf->find_exported_range(file.get())) return nullptr;
  }
  dmabuf->file_ = Memory{std::move(file)};
  return dmabuf;
}

// The line is like "lock: 1: OFDLCK ADVISORY READ -1 00:01:7 4096 8191", and ends with the first and the last byte.
bool Dmabuf::find_exported_range(int file) {
  std::ifstream info{fmt::format("/proc/self/fdinfo/{}", file)};
  for (std::string line; std::getline(info, line);) {
    if (!line.starts_with("lock:")) continue;
    std::istringstream numbers{line.substr(line.find(' ', line.rfind(':')))};
    uint64_t last = 0;
    if (!(numbers >> start_ >> last)) return false;
    size_ = last + 1 - start_;
    return true;
  }
  return false;
}

bool Dmabuf::write(uint64_t offset, Bytes from) {
  if (is_blocked_) return true;
  if (log_ && !from.empty()) hold_back(start_ + offset, from.size());
  return file_.write_in_order(start_ + offset, from);
}

/// With the log full, the write is seen at once, as any may be on hardware.
void Dmabuf::hold_back(uint64_t offset, uint64_t length) {
  const uint64_t written = log_->written;
  const uint64_t held = written - log_->flushed;
  const WriteLog::Entry& previous = log_->entry(written - 1);
  const uint64_t saved_at = held == 0 ? gpu_saved_bytes_start : previous.saved_at + previous.length;
  if (held >= log_->entries.size() || saved_at + length > gpu_pages_start) return;

  std::vector<std::byte> block(std::min<uint64_t>(length, 1 << 16));
  for (uint64_t done = 0; done < length; done += block.size()) {
    const auto piece = MutableBytes{block}.first(std::min<uint64_t>(block.size(), length - done));
    if (!file_.read(offset + done, piece) || !file_.write(saved_at + done, piece)) return;
  }
  log_->entry(written) = {offset, length, saved_at};
  log_->written = written + 1;
}

}  // namespace softnic
