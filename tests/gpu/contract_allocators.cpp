// What heddle/domain.h promises of memory from the driver's other allocators: pools and mappings.
#include <array>

#include "contract_checks.hpp"

namespace heddle::test::domain {
namespace {

TEST_CASE("memory from a stream-ordered pool is copied, and never given to a card") {
  const ProgramContext context;
  void* const stream = nullptr;
  std::byte* data = nullptr;
  call_driver("cuMemAllocAsync", &data, mebibyte, stream);
  call_driver("cuStreamSynchronize", stream);
  CHECK(adoption(data + 1, mebibyte - 1) == "");
  CHECK(table->identity(gpu, data, mebibyte) == 0);
  CHECK(mentions(export_refusal(data, mebibyte), must_export() ? "stream-ordered pool" : "refused"));
  check_round_trip(data + 1, mebibyte - 1);
  call_driver("cuMemFreeAsync", data, stream);
  call_driver("cuStreamSynchronize", stream);
}

TEST_CASE("a range may span mappings, and changes its identity when any of them is replaced") {
  const ProgramContext context;
  constexpr std::size_t granule = 2 * mebibyte;
  constexpr std::uint64_t none = 0;
  // Pinned memory of GPU 0, which that GPU may read and write.
  struct Properties {
    int type = 1, handle_types = 0, location = 1, device = 0;
    void* unused = nullptr;
    std::array<unsigned char, 8> flags{};
  } properties;
  properties.flags[1] = device_attribute(110) != 0 ? 1 : 0;  // for cards
  const std::array<int, 3> access{1, 0, 3};
  const auto map = [&](std::byte* at) {
    std::uint64_t handle = 0;
    call_driver("cuMemCreate", &handle, granule, &properties, none);
    call_driver("cuMemMap", at, granule, none, handle, none);
    call_driver("cuMemRelease", handle);
    call_driver("cuMemSetAccess", at, granule, access.data(), std::size_t{1});
  };
  std::byte* data = nullptr;
  call_driver("cuMemAddressReserve", &data, 3 * granule, none, none, none);
  map(data);
  map(data + granule);
  CHECK(adoption(data + 1, 2 * granule - 1) == "");
  CHECK(mentions(adoption(data + 1, 2 * granule), "only the first"));
  CHECK(mentions(adoption(data + 2 * granule, 1), "not mapped"));
  check_round_trip(data + 1, 2 * granule - 1);
  CHECK((load(data + granule, 1)[0] == pattern(granule, 5).back()));
  print_export("one mapping", data, granule);
  print_export("two mappings", data + 1, 2 * granule - 1);
  const std::uint64_t identity = table->identity(gpu, data, 2 * granule);
  CHECK(identity != 0);
  call_driver("cuMemUnmap", data + granule, granule);
  CHECK(table->identity(gpu, data, 2 * granule) != identity);
  map(data + granule);
  CHECK(table->identity(gpu, data, 2 * granule) != identity);
  for (std::byte* const at : {data, data + granule}) call_driver("cuMemUnmap", at, granule);
  call_driver("cuMemAddressFree", data, 3 * granule);
}

}  // namespace
}  // namespace heddle::test::domain
