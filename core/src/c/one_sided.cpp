#include "c/posting.hpp"

namespace heddle::c {
namespace {

PutOptions put_options_of(const heddle_put_options* given) {
  const heddle_put_options options = read_options(given);
  const bool notifies = known_flags(options.flags, HEDDLE_PUT_NOTIFY) != 0;
  if (!notifies && options.notify != 0) {
    detail::raise(Code::invalid_argument, "options->notify is {}, but options->flags lacks HEDDLE_PUT_NOTIFY",
                  options.notify);
  }
  return {.notify = notifies ? std::optional(options.notify) : std::nullopt, .timeout = timeout_of(options.timeout_ns)};
}

const detail::KeyFields& fields_of(const heddle_key& key) noexcept {
  return *reinterpret_cast<const detail::KeyFields*>(&key);
}

/// `Transfer` is `Put` or `Get`.
template <class Transfer, class Item>
ShortList<Transfer> batch_of(const Item* items, std::size_t count) {
  return convert_list<Transfer>(items, count, "items", [](const Item& item) {
    return Transfer{need_bytes(item.data, item.length, "an item's data"), need_key(item.key, "an item's key"),
                    item.offset};
  });
}

/// A transfer whose arguments are refused holds back the messages that depend on it, like any other that fails. Its
/// caller is being told.
[[gnu::cold]] void note_refused(const Endpoint& endpoint) noexcept {
  detail::Backlog& backlog = detail::Channel::of(endpoint).backlog;
  (void)Operation<>(backlog.refuse_post(detail::Fence::Kind::transfer, detail::current_failure())).status();
}

template <class T = void, class Start>
[[gnu::always_inline]] inline heddle_code post_transfer(const char* call, heddle_endpoint* endpoint, heddle_op* op,
                                                        Start start) noexcept {
  return post<T>(call, op, [&] {
    try {
      return start();
    } catch (...) {
      if (endpoint) note_refused(*endpoint);
      throw;
    }
  });
}

struct PutCall {
  [[gnu::always_inline]] bool attempt(detail::Channel& channel) const noexcept {
    if (!data || !key) [[unlikely]]
      return false;
    return channel.transfers.try_put(channel.link, bytes_at(data, length), fields_of(*key), offset);
  }

  [[nodiscard, gnu::noinline]] heddle_code post(const heddle_put_options* options) const noexcept {
    return post_transfer("heddle_put", endpoint, op, [&] {
      Endpoint& peer = need(endpoint, "endpoint");
      const Bytes bytes = need_bytes(data, length, "data");
      if (options) return peer.put(bytes, need_key(key), offset, put_options_of(options));
      return Operation<>(detail::put(detail::head_of(peer), bytes, fields_of(need(key, "key")), offset, {}));
    });
  }

  heddle_endpoint* endpoint;
  const void* data;
  std::size_t length;
  const heddle_key* key;
  std::uint64_t offset;
  heddle_op* op;
};

}  // namespace
}  // namespace heddle::c

heddle_code heddle_put(heddle_endpoint* endpoint, const void* data, size_t length, const heddle_key* key,
                       uint64_t offset, const heddle_put_options* options, heddle_op* op) {
  return capi::try_inline(capi::PutCall{endpoint, data, length, key, offset, op}, options);
}

heddle_code heddle_putv(heddle_endpoint* endpoint, const iovec* list, size_t count, const heddle_key* key,
                        uint64_t offset, const heddle_put_options* options, heddle_op* op) {
  return capi::post_transfer(__func__, endpoint, op, [&] {
    const capi::Buffers<heddle::Gather> buffers(list, count);
    return capi::need(endpoint, "endpoint").put(buffers, capi::need_key(key), offset, capi::put_options_of(options));
  });
}

heddle_code heddle_get(heddle_endpoint* endpoint, void* buffer, size_t length, const heddle_key* key, uint64_t offset,
                       const heddle_options* options, heddle_op* op) {
  return capi::post_transfer(__func__, endpoint, op, [&] {
    return capi::need(endpoint, "endpoint")
        .get(capi::need_bytes(buffer, length, "buffer"), capi::need_key(key), offset, capi::options_of(options));
  });
}

heddle_code heddle_getv(heddle_endpoint* endpoint, const iovec* list, size_t count, const heddle_key* key,
                        uint64_t offset, const heddle_options* options, heddle_op* op) {
  return capi::post_transfer(__func__, endpoint, op, [&] {
    const capi::Buffers<heddle::Scatter> buffers(list, count);
    return capi::need(endpoint, "endpoint").get(buffers, capi::need_key(key), offset, capi::options_of(options));
  });
}

heddle_code heddle_put_batch(heddle_endpoint* endpoint, const heddle_put_item* items, size_t count,
                             const heddle_put_options* options, heddle_op* op) {
  return capi::post_transfer(__func__, endpoint, op, [&] {
    const auto puts = capi::batch_of<heddle::Put>(items, count);
    return capi::need(endpoint, "endpoint").put_batch({puts.data(), puts.size()}, capi::put_options_of(options));
  });
}

heddle_code heddle_get_batch(heddle_endpoint* endpoint, const heddle_get_item* items, size_t count,
                             const heddle_options* options, heddle_op* op) {
  return capi::post_transfer(__func__, endpoint, op, [&] {
    const auto gets = capi::batch_of<heddle::Get>(items, count);
    return capi::need(endpoint, "endpoint").get_batch({gets.data(), gets.size()}, capi::options_of(options));
  });
}

heddle_code heddle_fetch_add(heddle_endpoint* endpoint, const heddle_key* key, uint64_t offset, uint64_t addend,
                             const heddle_options* options, heddle_op* op) {
  return capi::post_transfer<std::uint64_t>(__func__, endpoint, op, [&] {
    return capi::need(endpoint, "endpoint").fetch_add(capi::need_key(key), offset, addend, capi::options_of(options));
  });
}

heddle_code heddle_swap(heddle_endpoint* endpoint, const heddle_key* key, uint64_t offset, uint64_t value,
                        const heddle_options* options, heddle_op* op) {
  return capi::post_transfer<std::uint64_t>(__func__, endpoint, op, [&] {
    return capi::need(endpoint, "endpoint").swap(capi::need_key(key), offset, value, capi::options_of(options));
  });
}

heddle_code heddle_compare_swap(heddle_endpoint* endpoint, const heddle_key* key, uint64_t offset, uint64_t expected,
                                uint64_t value, const heddle_options* options, heddle_op* op) {
  return capi::post_transfer<std::uint64_t>(__func__, endpoint, op, [&] {
    return capi::need(endpoint, "endpoint")
        .compare_swap(capi::need_key(key), offset, expected, value, capi::options_of(options));
  });
}
