#include "c/posting.hpp"

namespace heddle::c {
namespace {

static_assert(HEDDLE_MAX_PIECES == max_pieces && HEDDLE_MASK_EXACT == Match(0).mask && HEDDLE_MASK_ANY == any_tag.mask);

/// `Source` is an endpoint or a worker.
template <class Source>
[[gnu::noinline]] heddle_code check_and_receive(Source* source, Match match, void* buffer, std::size_t length,
                                                const heddle_options* options, heddle_op* op) noexcept {
  constexpr bool is_worker = std::is_same_v<Source, heddle_worker>;
  return post<Received>(is_worker ? "heddle_worker_recv" : "heddle_recv", op, [&] {
    Source& self = need(source, is_worker ? "worker" : "endpoint");
    return self.recv(match, need_bytes(buffer, length, "buffer"), options_of(options));
  });
}

template <class Source>
[[gnu::always_inline]] inline heddle_code receive(const char* call, Source* source, Match match, void* buffer,
                                                  std::size_t length, const heddle_options* options,
                                                  heddle_op* op) noexcept {
  if (!source || !buffer || options || !op) [[unlikely]]
    return check_and_receive(source, match, buffer, length, options, op);
  return post<Received>(call, op, [&] { return source->recv(match, {static_cast<std::byte*>(buffer), length}); });
}

struct SendCall {
  [[gnu::always_inline]] bool attempt(detail::Channel& channel) const noexcept {
    return data && channel.sends.try_send(channel.link, tag, bytes_at(data, length));
  }

  [[nodiscard, gnu::noinline]] heddle_code post(const heddle_send_options* options) const noexcept {
    return c::post("heddle_send", op, [&] {
      Endpoint& peer = need(endpoint, "endpoint");
      const Bytes bytes = need_bytes(data, length, "data");
      return options ? peer.send(tag, bytes, options_of(options))
                     : Operation<>(detail::send(detail::head_of(peer), tag, bytes, {}));
    });
  }

  heddle_endpoint* endpoint;
  heddle_tag tag;
  const void* data;
  std::size_t length;
  heddle_op* op;
};

}  // namespace

}  // namespace heddle::c

heddle_code heddle_send(heddle_endpoint* endpoint, heddle_tag tag, const void* data, size_t length,
                        const heddle_send_options* options, heddle_op* op) {
  return capi::try_inline(capi::SendCall{endpoint, tag, data, length, op}, options);
}

heddle_code heddle_sendv(heddle_endpoint* endpoint, heddle_tag tag, const iovec* list, size_t count,
                         const heddle_send_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] {
    const capi::Buffers<heddle::Gather> buffers(list, count);
    return capi::need(endpoint, "endpoint").send(tag, buffers, capi::options_of(options));
  });
}

heddle_code heddle_recv(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask, void* buffer, size_t length,
                        const heddle_options* options, heddle_op* op) {
  return capi::receive(__func__, endpoint, {tag, mask}, buffer, length, options, op);
}

heddle_code heddle_recvv(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask, const iovec* list, size_t count,
                         const heddle_options* options, heddle_op* op) {
  return capi::post<heddle::Received>(__func__, op, [&] {
    const capi::Buffers<heddle::Scatter> buffers(list, count);
    return capi::need(endpoint, "endpoint").recv({tag, mask}, buffers, capi::options_of(options));
  });
}

heddle_code heddle_probe(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask, const heddle_options* options,
                         heddle_op* op) {
  return capi::post<heddle::Received>(
      __func__, op, [&] { return capi::need(endpoint, "endpoint").probe({tag, mask}, capi::options_of(options)); });
}

heddle_code heddle_claim(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask, const heddle_options* options,
                         heddle_op* op) {
  return capi::post<heddle::Message>(
      __func__, op, [&] { return capi::need(endpoint, "endpoint").claim({tag, mask}, capi::options_of(options)); });
}

heddle_code heddle_worker_recv(heddle_worker* worker, heddle_tag tag, heddle_tag mask, void* buffer, size_t length,
                               const heddle_options* options, heddle_op* op) {
  return capi::receive(__func__, worker, {tag, mask}, buffer, length, options, op);
}

heddle_code heddle_worker_recvv(heddle_worker* worker, heddle_tag tag, heddle_tag mask, const iovec* list, size_t count,
                                const heddle_options* options, heddle_op* op) {
  return capi::post<heddle::Received>(__func__, op, [&] {
    const capi::Buffers<heddle::Scatter> buffers(list, count);
    return capi::need(worker, "worker").recv({tag, mask}, buffers, capi::options_of(options));
  });
}

heddle_code heddle_worker_probe(heddle_worker* worker, heddle_tag tag, heddle_tag mask, const heddle_options* options,
                                heddle_op* op) {
  return capi::post<heddle::Received>(
      __func__, op, [&] { return capi::need(worker, "worker").probe({tag, mask}, capi::options_of(options)); });
}

heddle_code heddle_worker_claim(heddle_worker* worker, heddle_tag tag, heddle_tag mask, const heddle_options* options,
                                heddle_op* op) {
  return capi::post<heddle::Message>(
      __func__, op, [&] { return capi::need(worker, "worker").claim({tag, mask}, capi::options_of(options)); });
}
