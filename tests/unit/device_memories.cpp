// Noticing that device memory has been freed or mapped anew.
#include "memory/device_memories.hpp"

#include <vector>

#include "support/checks.hpp"

namespace heddle::detail {

TEST_CASE("a transfer asks only about the sections of device memory that it touches") {
  constexpr std::size_t section = DeviceMemory::section_size;
  static constexpr Range whole{section + 8, 4 * section + 9};
  static std::vector<Range> asked;
  static Range remapped;
  const heddle_domain domain{.identity = [](const heddle_gpu*, const void* data, std::size_t length) -> std::uint64_t {
    return asked.emplace_back(Range::of({static_cast<const std::byte*>(data), length})).overlaps(remapped) ? 2 : 1;
  }};
  const heddle_gpu gpu{};
  DeviceMemory memory{whole, true, &domain, &gpu};
  memory.note_pages();
  CHECK((asked.back() == Range{whole.end - 1, whole.end}));

  const std::uintptr_t third = whole.start + 2 * section;
  remapped = {third, third + 1};
  asked.clear();
  CHECK(memory.check_pages({third - 100, third}) == Code::ok);
  CHECK((asked == std::vector{Range{third - section, third}}));
  CHECK(memory.check_pages({whole.end - 1, whole.end}) == Code::ok);
  CHECK(memory.check_pages({third - 100, third + 1}) == test::Mentions{"has been freed"});
  CHECK(memory.check_pages(whole) == test::Mentions{"has been freed"});
}

}  // namespace heddle::detail
