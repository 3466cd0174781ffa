// How the software NIC reaches dmabufs and peer memory. Runs under hosts/gpu.toml.
#include <doctest/doctest.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "cuda.hpp"

using namespace rig;

namespace {

/// A card that works on single words of a region.
struct Card {
  explicit Card(const char* name = "mlx5_0", uint16_t lid = 1)
      : device({.name = name}), pair(device, {.lid = lid}, {.lid = lid}) {}

  Mr attach(int dmabuf, uint64_t iova, size_t length = GpuBuffer::size, uint64_t offset = 0,
            int rights = all_rights) const {
    return Mr{ibv_reg_dmabuf_mr(device.pd.get(), offset, length, iova, dmabuf, rights)};
  }
  Mr pin(const GpuBuffer& buffer, size_t offset = 0) const {
    return Mr{ibv_reg_mr(device.pd.get(), buffer.data() + offset, GpuBuffer::size - offset, all_rights)};
  }

  /// Writes or adds `word`, or reads. Returns the card's own word afterwards.
  uint64_t run(ibv_wr_opcode opcode, uint32_t key, uint64_t address, uint64_t word = 0) {
    ibv_send_wr request = device.request(opcode);
    request.wr.rdma = {address, key};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) request.wr.atomic = {address, word, 0, key};
    std::memcpy(device.memory.data(), &word, sizeof word);
    post(pair.from, request, device.piece(0, sizeof word));
    require(device.completion().status == IBV_WC_SUCCESS, "reaching the region");
    std::memcpy(&word, device.memory.data(), sizeof word);
    return word;
  }

  Device device;
  Pair pair;
};

int refusal(const Mr& region) { return region ? 0 : errno; }

}  // namespace

TEST_CASE("a card's writes reach a kernel only at a flush, and the card and a copy at once") {
  const OnGpu gpu;
  const GpuBuffer buffer;
  Card card;
  // Neither the dmabuf nor the region starts with the allocation.
  const size_t page = softnic::page_size();
  const size_t offset = 2 * page + 64;
  const uint64_t address = buffer.address + offset;
  const Mr region = card.attach(buffer.dmabuf(page, 2 * page).get(), address - 8, 100, page + 56);
  REQUIRE(region);
  buffer.poke(1, offset);
  card.run(IBV_WR_RDMA_WRITE, region->rkey, address, 20);
  CHECK(card.run(IBV_WR_ATOMIC_FETCH_AND_ADD, region->rkey, address, 3) == 20);
  CHECK(card.run(IBV_WR_RDMA_READ, region->rkey, address) == 23);
  uint64_t copied = 0;
  must("cuMemcpyAsync", &copied, address, sizeof copied, nullptr);
  must("cuStreamSynchronize", nullptr);
  CHECK(copied == 23);

  soft_gpu::ignore_flushes(true);
  flush_gpu();
  soft_gpu::ignore_flushes(false);
  CHECK(buffer.peek(offset) == 1);
  flush_gpu();
  CHECK(buffer.peek(offset) == 23);

  card.run(IBV_WR_RDMA_WRITE, region->rkey, address, 4);
  buffer.poke(5, offset);
  CHECK(buffer.peek(offset) == 5);
}

TEST_CASE("a region keeps freed pages, and never reaches those now at its address") {
  const OnGpu gpu;
  std::optional<GpuBuffer> buffer{std::in_place};
  Card card;
  const uint64_t address = buffer->address;
  Mr region = card.attach(buffer->dmabuf().get(), address);
  REQUIRE(region);
  buffer->poke(1);
  buffer.emplace();
  REQUIRE(buffer->address == address);
  buffer->poke(2);
  CHECK(card.run(IBV_WR_RDMA_READ, region->rkey, address) == 1);
  card.run(IBV_WR_RDMA_WRITE, region->rkey, address, 3);
  flush_gpu();
  CHECK(buffer->peek() == 2);

  // Every dmabuf is a view of one file, whose blocks are the GPU's pages.
  const heddle::Descriptor file = buffer->dmabuf();
  const auto bytes_in_use = [&] {
    struct stat status{};
    require(fstat(file.get(), &status) == 0, "fstat");
    return static_cast<size_t>(status.st_blocks) * 512;
  };
  (void)GpuBuffer{};
  const size_t before = bytes_in_use();
  region.reset();
  (void)GpuBuffer{};
  CHECK(bytes_in_use() + GpuBuffer::size <= before);
}

TEST_CASE("a window opens part of a dmabuf") {
  const OnGpu gpu;
  const GpuBuffer buffer;
  Card card;
  const Mr region = card.attach(buffer.dmabuf().get(), buffer.address, GpuBuffer::size, 0, IBV_ACCESS_LOCAL_WRITE);
  const Mw window{ibv_alloc_mw(card.device.pd.get(), IBV_MW_TYPE_2)};
  REQUIRE((region && window));
  const uint32_t key = ibv_inc_rkey(window->rkey);
  ibv_send_wr bind{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
  bind.bind_mw = {window.get(), key, {region.get(), buffer.address + 800, 8, IBV_ACCESS_REMOTE_WRITE}};
  ibv_send_wr* refused = nullptr;
  REQUIRE(ibv_post_send(card.pair.to.get(), &bind, &refused) == 0);
  REQUIRE(card.device.completion().status == IBV_WC_SUCCESS);
  card.run(IBV_WR_RDMA_WRITE, key, buffer.address + 800, 7);
  flush_gpu();
  CHECK(buffer.peek(800) == 7);
}

TEST_CASE("any memfd is a dmabuf, within the kernel's rules") {
  constexpr uint64_t iova = 1 << 20;
  constexpr size_t size = 4096;
  const heddle::Descriptor file{memfd_create("vendor", MFD_CLOEXEC)};
  REQUIRE(ftruncate(file.get(), size) == 0);
  Card card;
  CHECK(refusal(card.attach(-1, 0, 0, 0, 0)) == EBADF);
  CHECK(refusal(card.attach(heddle::Descriptor::any().get(), iova, size)) == EINVAL);
  CHECK(refusal(card.attach(file.get(), iova, size + 1)) == EINVAL);
  CHECK(refusal(card.attach(file.get(), iova + 8, 8)) == EINVAL);
  CHECK(refusal(card.attach(file.get(), iova, size, 0, all_rights | IBV_ACCESS_MW_BIND)) == EINVAL);

  const Mr region = card.attach(file.get(), iova, size);
  REQUIRE(region);
  card.run(IBV_WR_RDMA_WRITE, region->rkey, iova + 16, 9);
  uint64_t word = 0;
  CHECK(pread(file.get(), &word, sizeof word, 16) == sizeof word);
  CHECK(word == 9);
}

TEST_CASE("a card reaches a GPU only in the way that its description gives") {
  const OnGpu gpu;
  const GpuBuffer buffer;
  const heddle::Descriptor dmabuf = buffer.dmabuf();
  CHECK(refusal(Card{}.pin(buffer)) == EFAULT);

  const Card refusing{"refused", 3};
  CHECK(refusal(refusing.attach(-1, 0)) == EBADF);
  CHECK(refusal(refusing.attach(dmabuf.get(), buffer.address)) == EPERM);

  Card card{"peer_memory", 2};
  CHECK(refusal(card.attach(dmabuf.get(), buffer.address)) == EOPNOTSUPP);
  const Mr region = card.pin(buffer, 5000);
  REQUIRE(region);
  buffer.poke(1, 6000);
  card.run(IBV_WR_RDMA_WRITE, region->rkey, buffer.address + 6000, 2);
  CHECK(buffer.peek(6000) == 1);
  flush_gpu();
  CHECK(buffer.peek(6000) == 2);
}
