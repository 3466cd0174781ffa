// The process behind a `Probe`.
#include <algorithm>

#include "common/text.hpp"
#include "heddle/context.hpp"
#include "heddle/status.hpp"
#include "measure/json.hpp"
#include "probe/loopback.hpp"
#include "probe/probe.hpp"
#include "probe/wire.hpp"

namespace heddle::app::checkup {

namespace {

/// The parent knows it only by its plain name.
Device real_device(const Context& context, const Device& subject) {
  if (subject.name.find('?') == std::string::npos) return subject;
  for (const Device& device : context.devices()) {
    if (plain(device.name) == subject.name) return device;
  }
  return subject;
}

void answer_question(const Json& question, LineStream& parent) {
  const auto answer = [&parent](const auto& value) { parent.write(encode({{"answer", pack(value)}})); };
  const std::string task = question.at("task");
  const Device subject = unpack_device(question.at("subject"));
  auto setup = question.at("setup").get<Setup>();
  setup.settings.set("provider", subject.provider);
  const Context context(setup.settings, [](LogLevel, std::string_view text) { note(plain(text)); });
  if (task == "list") std::ranges::for_each(context.devices(), answer);
  if (task == "connect") answer(connect_to_self(context, real_device(context, subject), setup.timeout));
  if (task == "examine") context.examine(real_device(context, subject), answer);
  if (task == "transfer") transfer_to_self(context, real_device(context, subject), setup.timeout, answer);
  if (task == "assumptions")
    context.examine({.provider = "verbs:assumptions", .name = real_device(context, subject).name}, answer);
  if (task == "exercise") exercise_rails(context, subject, setup.timeout, answer);
  if (task == "host") context.examine_host(answer);
  if (task == "gpus") std::ranges::for_each(context.gpus(), answer);
  if (task == "gpu")
    transfer_with_gpu(context, unpack_gpu(question.at("gpu")), real_device(context, subject), setup.timeout, answer);
}

int answer_questions() {
  LineStream parent = Child::parent_stream();
  std::optional<std::string> line = parent.read(LineStream::forever);
  if (!line) throw_usage("`heddle probe` is for heddle's own use");
  for (; line; line = parent.read(LineStream::forever)) {
    Status outcome;
    try {
      answer_question(parse_message(*line), parent);
    } catch (const Error& error) {
      outcome = error.status();
    }
    parent.write(encode({{"code", outcome.code()}, {"message", plain(outcome.message())}}));
  }
  return exit_success;
}

}  // namespace

Command probe_command() { return {.name = probe_name, .run = answer_questions}; }

}  // namespace heddle::app::checkup
