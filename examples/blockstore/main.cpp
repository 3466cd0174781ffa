// A block server and its clients. See README.md.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "load.hpp"
#include "server.hpp"

namespace blockstore {
namespace {

constexpr std::uint64_t copy_size = 512 << 10;

struct Arguments {
  ServerOptions server;
  ClientOptions client;
  LoadOptions load;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

heddle::Task<> copy_out(Client& client, std::uint64_t offset, std::uint64_t length) {
  std::vector<std::byte> buffer(copy_size);
  for (std::uint64_t done = 0; done < length && !std::ferror(stdout); done += copy_size) {
    buffer.resize(std::min(length - done, copy_size));
    co_await client.read(offset + done, buffer);
    std::fwrite(buffer.data(), 1, buffer.size(), stdout);
  }
}

heddle::Task<> copy_in(Client& client, std::uint64_t offset) {
  std::vector<std::byte> buffer(copy_size);
  while (const std::size_t length = std::fread(buffer.data(), 1, buffer.size(), stdin)) {
    co_await client.write(std::exchange(offset, offset + length), std::span(buffer).first(length));
  }
  if (std::ferror(stdin)) throw std::runtime_error("cannot read standard input");
  co_await client.sync();
}

void run_client(const std::string& command, const Arguments& it) {
  const heddle::Context context;
  heddle::Worker worker(context);
  Client client(worker, it.client);
  if (command == "read") heddle::sync_wait(worker, copy_out(client, it.offset, it.length));
  if (command == "write") heddle::sync_wait(worker, copy_in(client, it.offset));
  if (command == "metrics") std::fputs(heddle::sync_wait(worker, client.metrics()).c_str(), stdout);
  if (command == "load") report_load(context, worker, client, it.load);
  worker.shutdown({.timeout = std::chrono::seconds(2)}).wait();
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) throw std::runtime_error("cannot write to standard output");
}

/// Takes "64K" and the like.
const CLI::Validator as_size(
    [](std::string& text) -> std::string {
      try {
        text = std::to_string(heddle::parse_size(text));
        return {};
      } catch (const heddle::Error& error) {
        return error.what();
      }
    },
    "SIZE");

void add_serve(CLI::App& app, ServerOptions& it) {
  CLI::App& command = *app.add_subcommand("serve", "Serve a file; drain and end at SIGINT or SIGTERM");
  command.add_option("file", it.file)->required();
  command.add_option("--size", it.size, "Create the file, or grow it, to this size")->transform(as_size);
  command.add_option("--listen", it.address, "HOST:PORT; anyone who can reach it may read and write");
  command.add_option("--threads", it.threads, "Each takes clients in turn")->check(CLI::Range(1, 256));
  command.add_option("--slots", it.slots, "The most requests under way for a client")->check(CLI::Range(1, 1024));
  command.add_option("--max-clients", it.max_clients)->check(CLI::Range(1, 65536));
  command.add_flag("--in-place", it.in_place, "Save a copy, on tmpfs; a client that dies may spoil its block");
  command.callback([&it] { serve(it); });
}

CLI::App& add_client(CLI::App& app, Arguments& it, const std::string& name, const std::string& description) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("server", it.client.address, "HOST:PORT")->required();
  command.add_option("--timeout", it.client.timeout, "Seconds for each request")->check(CLI::Range(0.001, 1e6));
  command.add_flag("--retry", it.client.retry, "Repeat requests whose connection is lost, until their timeout");
  return *command.callback([&it, name] { run_client(name, it); });
}

void add_clients(CLI::App& app, Arguments& it) {
  add_client(app, it, "metrics", "Print the server's counters and latencies, for Prometheus");
  CLI::App& read = add_client(app, it, "read", "Copy bytes of the store to standard output");
  CLI::App& write = add_client(app, it, "write", "Copy standard input into the store, and sync");
  for (CLI::App* command : {&read, &write}) command->add_option("offset", it.offset)->required()->transform(as_size);
  read.add_option("length", it.length)->required()->transform(as_size);

  CLI::App& load = add_client(app, it, "load", "Write, read and verify blocks, and report the rates");
  load.add_flag("--overwrite")->description("Yes, destroy the data in the working set")->required();
  load.add_option("-s,--size", it.load.sizes, "Block sizes")->delimiter(',')->transform(as_size);
  load.add_option("--offset", it.load.offset, "Where the working set starts")->transform(as_size);
  load.add_option("--working-set", it.load.working_set)->transform(as_size);
  load.add_option("--depth", it.load.depth, "Requests under way")->check(CLI::Range(1, 1024));
  load.add_option("--seconds", it.load.seconds, "For each size, direction and round")->check(CLI::Range(0.001, 1e6));
  load.add_option("--rounds", it.load.rounds)->check(CLI::Range(1, 1000));
  load.add_option("--against", it.load.against, "Give shares of this: 'heddle bw --local' or 'heddle bw HOST'");
}

}  // namespace
}  // namespace blockstore

int main(int argc, char** argv) {
  CLI::App app("A block server over Heddle, and its clients. Settings come from heddle.toml and HEDDLE_*.");
  app.require_subcommand(1)->option_defaults()->always_capture_default();
  blockstore::Arguments arguments;
  blockstore::add_serve(app, arguments.server);
  blockstore::add_clients(app, arguments);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "blockstore: %s\n", error.what());
    return 1;
  }
}
