#include <cstdio>
#include <cstdlib>

#include "rpc/rig.hpp"

namespace heddle::test {
namespace {

std::string page_of(const Rig& rig) { return rpc::prometheus_text({rig.service.metrics(), rig.client.metrics()}); }

double sample(const std::string& page, const std::string& name) {
  const std::size_t place = page.find('\n' + name + ' ');
  REQUIRE_MESSAGE(place != std::string::npos, name);
  return std::stod(page.substr(place + name.size() + 2));
}

TEST_CASE("the metrics page counts and times each method's calls") {
  Rig rig({.name = "s"}, {.name = "c"});
  REQUIRE(rig.finish(rig.client.call("echo")) == Code::ok);
  const auto posted = Clock::now();
  Pending call = rig.client.call("hold", text("12345"));
  rig.until_held(1);
  CHECK(sample(page_of(rig), R"(heddle_rpc_server_held_bytes{service="s"})") == 5);
  CHECK(sample(page_of(rig), R"(heddle_rpc_client_open_calls{client="c"})") == 1);
  std::this_thread::sleep_for(20ms);
  rig.held.clear();
  REQUIRE(rig.finish(call) == Code::handler_failed);
  const std::chrono::duration<double> elapsed = Clock::now() - posted;

  const std::string page = page_of(rig);
  for (const std::string side : {"server", "client"}) {
    const auto value = [&](const std::string& name, const std::string& labels) {
      std::string series = "heddle_rpc_" + side;
      series.append("_").append(name).append(side == "server" ? R"({service="s")" : R"({client="c")");
      return sample(page, series.append(labels).append("}"));
    };
    CHECK(value("calls_total", R"(,method="echo",outcome="ok")") == 1);
    CHECK(value("calls_total", R"(,method="hold",outcome="ok")") == 0);
    CHECK(value("calls_total", R"(,method="hold",outcome="failed")") == 1);
    CHECK(value("call_duration_seconds_bucket", R"(,method="hold",le="0.016384")") == 0);
    CHECK(value("call_duration_seconds_bucket", R"(,method="hold",le="67.108864")") == 1);
    CHECK(value("call_duration_seconds_count", R"(,method="hold")") == 1);
    CHECK(value("call_duration_seconds_sum", R"(,method="hold")") > 0.019);
    CHECK(value("call_duration_seconds_sum", R"(,method="hold")") < elapsed.count() * 1.05);
    CHECK(value("open_connections", "") == 1);
  }
}

TEST_CASE("unknown methods do not grow the metrics page") {
  Rig rig;
  const auto lines = std::ranges::count(page_of(rig), '\n');
  for (int i = 0; i < 50; ++i)
    CHECK(rig.finish(rig.client.call("missing " + std::to_string(i))) == Code::unknown_method);
  CHECK(std::ranges::count(page_of(rig), '\n') == lines);
  CHECK(rig.served().unknown_method == 50);
  CHECK(rig.client.metrics().counters().unknown_method == 50);
}

TEST_CASE("promtool accepts the metrics page, whatever the names") {
  using namespace std::string_literals;
  Rig rig({.name = "a \"quoted\" name"}, {.name = "back\\slash"});
  for (const std::string& name : {"line\n# TYPE x"s, "\"} 1"s, "größe 😀"s, "\xff\xc0\x80\xed\xa0\x80\xe2"s, "a\0\rb"s,
                                  std::string(38, 'x') + "ö", std::string(38, 'x') + "ü"}) {
    rig.service.handle(name, [](const rpc::Call& call) { call.reply(); });
    CHECK(rig.finish(rig.client.call(name)) == Code::ok);
  }
  const std::string page = page_of(rig);
  CHECK(page == Mentions{R"(service="a \"quoted\" name",method="line\n# TYPE x")"});
  CHECK(page == Mentions{R"(client="back\\slash",method="größe 😀")"});
  CHECK(page == Mentions{R"(method="\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe2")"});

  const auto is_accepted = [](const std::string& input) {
    std::FILE* const tool = ::popen("promtool check metrics", "w");
    REQUIRE(tool);
    std::fwrite(input.data(), 1, input.size(), tool);
    return ::pclose(tool) == 0;
  };
  CHECK(is_accepted(page));
  CHECK(!is_accepted(page + "broken{name=\"\"\"} 1\n"));
}

}  // namespace
}  // namespace heddle::test
