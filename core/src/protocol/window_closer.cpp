#include "protocol/window_closer.hpp"

namespace heddle::detail {

Request* WindowCloser::close(Request& parent, Lease& window) noexcept {
  Request* const closing = backlog_.begin_answer(*this);
  if (!closing) [[unlikely]]
    return nullptr;
  Completions::adopt(parent, *closing);
  closing->started = closing->is_excused = true;
  closing->buffer.hold(MutableBytes(parent.buffer.data, parent.buffer.length));
  closing->buffer.lease = std::move(window);
  if (!link_.lane.close_window(*closing)) [[unlikely]]
    link_.outbox.enqueue(*closing, Outbox::control);
  return closing;
}

Posting WindowCloser::post(Request& closing) noexcept {
  if (!link_.lane.close_window(closing)) return Posting::retry;
  leave<InQueue>(closing);
  return Posting::posted;
}

void WindowCloser::on_work_done(Request& closing) noexcept {
  Window::of(closing.buffer.lease).note_closed();
  backlog_.finish_inline(closing);
}

}  // namespace heddle::detail
