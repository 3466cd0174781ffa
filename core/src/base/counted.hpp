#pragma once

#include <boost/intrusive_ptr.hpp>
#include <cstddef>

namespace heddle::detail {

/// An object that is deleted when its last reference goes. It starts with one. Used on one thread.
class Counted {
 public:
  Counted() noexcept = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  void hold(std::size_t references = 1) noexcept { references_ += references; }
  void release() noexcept {
    if (--references_ == 0) [[unlikely]]
      delete this;
  }

 protected:
  virtual ~Counted() = default;

 private:
  friend void intrusive_ptr_add_ref(Counted* object) noexcept { object->hold(); }
  friend void intrusive_ptr_release(Counted* object) noexcept { object->release(); }

  std::size_t references_ = 1;
};

template <class T>
using Ref = boost::intrusive_ptr<T>;

}  // namespace heddle::detail
