#include "memory/address_map.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <memory>
#include <string_view>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

/// The argument of PROCMAP_QUERY, which came with Linux 6.11 and which older headers lack.
struct Query {
  static constexpr std::uint64_t readable = 0x01, writable = 0x02, shared = 0x08, covering_or_next = 0x10;
  static constexpr std::size_t length = 104;
  static constexpr unsigned long request = _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, length);

  std::uint64_t size = sizeof(Query), wish = covering_or_next, address = 0;
  std::uint64_t start = 0, end = 0, flags = 0, page_size = 0, offset = 0, inode = 0;
  std::uint32_t device[2] = {}, name_size = 0, build_id_size = 0;
  std::uint64_t name = 0, build_id = 0;
};
static_assert(sizeof(Query) == Query::length);

// Not /proc/self, whose list is empty once the main thread has ended.
constexpr const char* own_maps = "/proc/thread-self/maps";

struct Close {
  void operator()(std::FILE* file) const noexcept { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

struct Area {
  Range range{Range::top, Range::top};  ///< By default, there is none.
  bool readable = false;
  bool writable = false;
  bool is_private_anonymous = false;
};

bool is_anonymous(std::uint64_t inode, std::string_view name) noexcept {
  return inode == 0 || name.starts_with("/anon_hugepage");
}

/// Walks this process's mappings upwards.
class AddressMap {
 public:
  explicit operator bool() const noexcept { return file_ != nullptr; }

  /// The first mapping that ends after `address`.
  Area next(std::uintptr_t address) noexcept {
    Query query{.address = address, .name_size = PATH_MAX, .name = reinterpret_cast<std::uintptr_t>(text_.data())};
    text_[0] = '\0';
    if (::ioctl(::fileno(file_.get()), Query::request, &query) != 0) {
      return errno == ENOENT ? Area{} : read_on_to(address);
    }
    return {{query.start, query.end},
            (query.flags & Query::readable) != 0,
            (query.flags & Query::writable) != 0,
            (query.flags & Query::shared) == 0 && is_anonymous(query.inode, text_.data())};
  }

  long count() noexcept {
    long lines = 0;
    while (std::fgets(text_.data(), static_cast<int>(text_.size()), file_.get())) ++lines;
    return lines;
  }

 private:
  Area read_on_to(std::uintptr_t address) noexcept {
    while (std::fgets(text_.data(), static_cast<int>(text_.size()), file_.get())) {
      Range range;
      char rights[5] = {};
      std::uint64_t inode = 0;
      int name = 0;
      const int fields = std::sscanf(text_.data(), "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNu64 " %n", &range.start,
                                     &range.end, rights, &inode, &name);
      if (fields != 4 || range.end <= address) continue;
      return {range, rights[0] == 'r', rights[1] == 'w', rights[3] == 'p' && is_anonymous(inode, &text_[name])};
    }
    return {};
  }

  File file_{std::fopen(own_maps, "re")};
  std::array<char, PATH_MAX + 256> text_;
};

Status unusable(Range range, std::uintptr_t where, std::string_view fault) noexcept {
  return failure(Code::invalid_argument, "the {} bytes at {:#x} are {}, from offset {}", range.size(), range.start,
                 fault, where - range.start);
}

Status look_up(Range range, bool writable) noexcept {
  AddressMap map;
  if (!map) {
    // This writes nothing back, but fails on a hole.
    const MutableBytes pages = range.pages().bytes();
    if (::msync(pages.data(), pages.size(), MS_ASYNC) == 0 || errno != ENOMEM) return {};
    return failure(Code::invalid_argument, "some of the {} bytes at {:#x} are not mapped", range.size(), range.start);
  }
  for (std::uintptr_t address = range.start; address < range.end;) {
    const Area area = map.next(address);
    if (area.range.start > address) return unusable(range, address, "not mapped");
    if (!area.readable && !area.writable) return unusable(range, address, "not readable");
    if (writable && !area.writable) return unusable(range, address, "read-only");
    address = area.range.end;
  }
  return {};
}

}  // namespace

std::optional<Range> private_mappings_around(Range range) noexcept {
  AddressMap map;
  if (!map) return std::nullopt;
  Range whole{range.start, range.start};
  while (whole.end < range.end) {
    const Area area = map.next(whole.end);
    if (area.range.start > whole.end || !area.is_private_anonymous) return std::nullopt;
    whole = whole.joined_with(area.range);
  }
  return whole;
}

MappingCount count_mappings() noexcept {
  MappingCount count;
  if (AddressMap map; map) count.used = map.count();
  const File setting(std::fopen("/proc/sys/vm/max_map_count", "re"));
  if (long limit = 0; setting && std::fscanf(setting.get(), "%ld", &limit) == 1) count.limit = limit;
  return count;
}

void require_mapped(Range range, bool writable) {
  // Before Linux 6.11, looking an address up takes time in proportion to the process's mappings.
  constexpr std::size_t quicker_to_fault_in = std::size_t{1} << 20;
  Status status = range.size() <= quicker_to_fault_in ? check_and_fault_in(range, writable) : look_up(range, writable);
  if (!status.ok()) throw Error(std::move(status));
}

BufferCheck::BufferCheck() noexcept : maps_(::open(own_maps, O_RDONLY | O_CLOEXEC)) {
  if (Query any; ::ioctl(maps_.get(), Query::request, &any) != 0) maps_ = {};
}

void BufferCheck::require_mapped(Range range, bool writable) const {
  Query area{.wish = writable ? Query::writable : Query::readable, .address = range.start};
  // A file may end before its mapping does.
  const bool is_plain = maps_ && ::ioctl(maps_.get(), Query::request, &area) == 0 && area.inode == 0;
  if (!is_plain || area.end < range.end) detail::require_mapped(range, writable);
}

Status check_and_fault_in(Range range, bool writable) noexcept {
  constexpr int populate_read = 22;  // MADV_POPULATE_READ and _WRITE, from Linux 5.14
  constexpr int populate_write = 23;
  const MutableBytes pages = range.pages().bytes();
  if (::madvise(pages.data(), pages.size(), writable ? populate_write : populate_read) == 0) return {};
  if (errno == EFAULT) {
    return failure(Code::invalid_argument,
                   "some of the {} bytes at {:#x} have no page, as past the end of a mapped file", range.size(),
                   range.start);
  }
  return look_up(range, writable);
}

}  // namespace heddle::detail
