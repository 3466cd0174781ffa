#pragma once

#include <deque>

#include "domain.hpp"

namespace heddle::fabric {

/// It grows as needed, so it never overruns. Reading it makes progress on the endpoints that are bound to it.
class CompletionQueue : public fid_cq, public Domain::Member {
 public:
  static int check(const fi_cq_attr& attributes) noexcept;
  CompletionQueue(Domain& its_domain, fi_cq_attr& attributes, void* user);

  [[nodiscard]] bool is_in_use() const noexcept { return !ports.empty(); }

  /// Throws if memory runs out.
  [[gnu::always_inline]] void add(const fi_cq_tagged_entry& entry) {
    if (tail_ - head_ > mask_) [[unlikely]]
      grow();
    copy_entry(entry, ring_[tail_++ & mask_]);
  }
  /// Likewise. `error` is a positive FI_E* number, and `overflow` is how many bytes did not fit.
  void add_error(const fi_cq_tagged_entry& entry, int error, const Status& why, std::size_t overflow = 0);

  ssize_t read(void* entries, std::size_t most, fi_addr_t* sources) noexcept;
  ssize_t wait_and_read(void* entries, std::size_t most, fi_addr_t* sources, int timeout);
  ssize_t read_error(fi_cq_err_entry& entry) noexcept;
  void signal() noexcept;

  std::vector<Port*> ports;

 private:
  struct Failure {
    fi_cq_tagged_entry entry;
    int error;
    Status why;
    std::size_t overflow;
    std::size_t place;  ///< It comes out before the entry there.
  };

  /// A load that is wider than the stores just before it has to wait for them.
  [[gnu::always_inline]] static void copy_entry(const fi_cq_tagged_entry& from, fi_cq_tagged_entry& to) noexcept {
    to.op_context = from.op_context;
    to.flags = from.flags;
    to.len = from.len;
    to.buf = from.buf;
    to.data = from.data;
    to.tag = from.tag;
  }
  void grow();
  ssize_t take(void* entries, std::size_t most, fi_addr_t* sources) noexcept;

  std::size_t entry_size_;
  std::vector<fi_cq_tagged_entry> ring_ = std::vector<fi_cq_tagged_entry>(64);
  std::size_t mask_ = ring_.size() - 1;
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
  bool has_just_found_ = false;  ///< The last turn of progress gave entries.
  std::deque<Failure> failures_;
  Status last_failure_;  ///< The caller may have a pointer to its text.
  std::atomic<bool> is_signalled_ = false;
};

}  // namespace heddle::fabric
