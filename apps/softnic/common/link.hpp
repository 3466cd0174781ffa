// What the preloaded library and the launcher, in which the NIC runs, agree on. Each open device has one
// SOCK_SEQPACKET connection to the launcher and one shared file: the UAR pages, then a Directory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace softnic {

/// Names the launcher's socket.
constexpr const char* fabric_variable = "SOFTNIC_FABRIC";
/// "trap" or "poll".
constexpr const char* doorbells_variable = "SOFTNIC_DOORBELLS";

#ifdef __x86_64__
constexpr bool can_trap = true;
#else
constexpr bool can_trap = false;
#endif

// libibverbs wants a character device whose number equals the `dev` file in sysfs.
// Device N has the node uverbsN.
constexpr const char* node_prefix = "/dev/infiniband/uverbs";
constexpr unsigned node_major = 231;
constexpr unsigned first_node_minor = 192;
constexpr unsigned max_devices = 10;  ///< So that N is one digit.

enum class MessageKind : uint32_t {
  open,           ///< Carries /proc/PID/mem and the shared file. `queue` is the device. `value`: are doorbells trapped?
  command,        ///< `body` is a uverbs command. May carry a dmabuf or a pipe's write end; `value` is the read end.
  send_doorbell,  ///< `queue` is a QP number, `value` its doorbell record at the moment of the store.
  arm_doorbell,   ///< `queue` is a CQ number, `value` its arm word.
  violation,      ///< `body` is text.
  set_fault,      ///< `body` is a device's name, a space and a fault's. A refusal's body says why.
  count_bytes,    ///< `body` is a device's name. The reply's is the bytes that it has sent and received, in decimal.
};

/// Doorbells and violations get no Reply. Both travel cut off after the used part of their body.
struct Message {
  MessageKind kind;
  uint32_t queue;
  uint32_t value;
  std::array<char, 500> body;
};
constexpr size_t message_header_size = offsetof(Message, body);
static_assert(sizeof(Message) == 512);

struct Reply {
  int32_t error;
  std::array<char, 508> body;
};
constexpr size_t reply_header_size = offsetof(Reply, body);
static_assert(sizeof(Reply) == 512);

/// One range of ibv_advise_mr, for which the write ABI has no command. The reply is the range's address in the process.
struct Advice {
  static constexpr uint32_t command = 0x7f;

  uint64_t response;
  uint64_t iova;
  uint32_t length;
  uint32_t key;
  uint32_t pd_handle;
  uint32_t writes;
};

/// ibv_reg_dmabuf_mr, for which the write ABI has no command, or ibv_reg_mr of a GPU's addresses. The message carries
/// the dmabuf, unless the program's descriptor is not open. The reply is an ib_uverbs_reg_mr_resp.
struct DmabufRegistration {
  static constexpr uint32_t command = 0x7e;

  uint64_t offset;
  uint64_t length;
  uint64_t iova;
  uint32_t pd_handle;
  uint32_t access;
  uint64_t is_peer_memory;
};

// A UAR page is mapped at page (command << 8 | index) of the device. Its send registers each have two halves.
constexpr size_t uar_file_pages = 2048;
constexpr size_t first_register_offset = 0x800;
constexpr size_t register_size = 512;
constexpr size_t register_half_size = register_size / 2;
constexpr size_t registers_per_page = 2;
constexpr size_t block_size = 64;    ///< The unit of a send queue.
constexpr size_t segment_size = 16;  ///< The unit of a WQE.

constexpr uint32_t first_qp_number = 0x100;
constexpr uint32_t first_cq_number = 1;
constexpr uint32_t max_queues = 65536;

/// Where one context's queues are, so that a doorbell can be checked in the process that rings it, as it is rung.
struct Directory {
  struct SendQueue {
    std::atomic<uint64_t> serial;  ///< Unlike a QP number, never reused. 0: no such QP.
    uint64_t ring;
    uint64_t record;
    uint64_t register_offset;  ///< In the shared file.
    uint32_t blocks;
  };
  std::array<SendQueue, max_queues> send_queues;
  std::array<uint64_t, max_queues> arm_records;  ///< 0: no such CQ.
  bool write_combining;
  bool thread_domains;
};

inline size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }
inline size_t shared_file_size() { return uar_file_pages * page_size() + sizeof(Directory); }

/// Owns a mapping of the shared file.
class SharedFile {
 public:
  constexpr SharedFile() = default;
  explicit SharedFile(int fd) {
    void* base = mmap(nullptr, shared_file_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base != MAP_FAILED) base_ = static_cast<char*>(base);
  }
  SharedFile(SharedFile&& other) noexcept : base_(std::exchange(other.base_, nullptr)) {}
  SharedFile& operator=(SharedFile other) noexcept {
    std::swap(base_, other.base_);
    return *this;
  }
  ~SharedFile() {
    if (base_) munmap(base_, shared_file_size());
  }

  explicit operator bool() const { return base_ != nullptr; }
  uint64_t& uar_word(size_t offset) const { return *reinterpret_cast<uint64_t*>(base_ + offset); }
  Directory& directory() const { return *reinterpret_cast<Directory*>(base_ + uar_file_pages * page_size()); }

 private:
  char* base_ = nullptr;
};

}  // namespace softnic
