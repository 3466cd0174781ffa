// Dials a server with any greeting, sends an empty message for each tag, and stays until the server hangs up.
//
// Usage: rogue-client ADDRESS GREETING [TAG...]
#include <cstdio>
#include <span>
#include <string>

#include "heddle/heddle.hpp"

int main(int argc, char** argv) {
  const std::span arguments(argv, argc);
  if (arguments.size() < 3) return 2;
  try {
    const heddle::Context context;
    heddle::Worker worker(context);
    heddle::Endpoint server = worker.connect(arguments[1], {.greeting = arguments[2]}).get();
    for (const char* tag : arguments.subspan(3)) server.send(std::stoull(tag, nullptr, 0), {}).get();
    return server.closed().wait_for(std::chrono::seconds(20)).code() == heddle::Code::pending ? 1 : 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
