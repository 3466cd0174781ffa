// A block server and its clients. See README.md.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "client.hpp"
#include "report.hpp"
#include "server.hpp"

namespace blockstore {
namespace {

void copy_out(const std::string& address, std::uint64_t offset, std::uint64_t length) {
  Client client(heddle::Context{}, address, max_length);
  for (std::uint64_t done = 0; done < length; done += max_length) {
    const heddle::MutableBytes part = client.buffer().first(std::min<std::uint64_t>(length - done, max_length));
    client.read(offset + done, part);
    client.drain();
    if (std::fwrite(part.data(), part.size(), 1, stdout) != 1 || std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
  }
  client.close();
}

void copy_in(const std::string& address, std::uint64_t offset) {
  Client client(heddle::Context{}, address, max_length);
  while (const std::size_t length = std::fread(client.buffer().data(), 1, max_length, stdin)) {
    client.write(std::exchange(offset, offset + length), client.buffer().first(length));
    client.drain();
  }
  if (std::ferror(stdin)) throw std::runtime_error("cannot read standard input");
  client.sync();
  client.close();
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
  CLI::App& command = *app.add_subcommand("serve", "Serve a file, until SIGINT or SIGTERM");
  command.add_option("file", it.file)->required();
  command.add_option("--size", it.size, "Create the file, or grow it, to this size")->transform(as_size);
  command.add_option("--listen", it.address, "HOST:PORT; anyone who can reach it may read and write");
  command.add_option("--threads", it.threads, "Each has a worker, and takes clients in turn")
      ->check(CLI::Range(1, 256));
  command.add_option("--slots", it.slots, "Requests under way for each client")->check(CLI::Range(1U, max_slots));
  command.add_option("--max-clients", it.max_clients)->check(CLI::Range(1, 65536));
  command.add_flag("--in-place", it.in_place,
                   "Save a copy, on tmpfs; a client that dies may spoil what it was writing");
  command.callback([&it] { serve(it); });
}

void add_load(CLI::App& app, LoadOptions& it) {
  CLI::App& command = *app.add_subcommand("load", "Write, read and verify blocks, and report the rates");
  command.add_option("server", it.address, "HOST:PORT")->required();
  command.add_flag("--overwrite")->description("Yes, destroy the data in the working set")->required();
  command.add_option("-s,--size", it.sizes, "Block sizes")->delimiter(',')->transform(as_size);
  command.add_option("--offset", it.offset, "Where the working set starts")->transform(as_size);
  command.add_option("--working-set", it.working_set)->transform(as_size);
  command.add_option("--depth", it.depth, "Requests under way")->check(CLI::Range(1U, max_slots));
  command.add_option("--seconds", it.seconds, "For each size, direction and round")->check(CLI::Range(0.001, 1e6));
  command.add_option("--rounds", it.rounds)->check(CLI::Range(1, 1000));
  command.add_option("--against", it.against, "Give shares of this, such as 'heddle bw --local' or 'heddle bw HOST'");
  command.callback([&it] { report_load(it); });
}

struct CopyOptions {
  std::string address;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

void add_copies(CLI::App& app, CopyOptions& it) {
  CLI::App* read = app.add_subcommand("read", "Copy bytes of the store to standard output");
  CLI::App* write = app.add_subcommand("write", "Copy standard input into the store, and sync");
  for (CLI::App* command : {read, write}) {
    command->add_option("server", it.address, "HOST:PORT")->required();
    command->add_option("offset", it.offset)->required()->transform(as_size);
  }
  read->add_option("length", it.length)->required()->transform(as_size);
  read->callback([&it] { copy_out(it.address, it.offset, it.length); });
  write->callback([&it] { copy_in(it.address, it.offset); });
}

}  // namespace
}  // namespace blockstore

int main(int argc, char** argv) {
  CLI::App app("A block server over Heddle, and its clients. Settings come from heddle.toml and HEDDLE_*.");
  app.require_subcommand(1)->option_defaults()->always_capture_default();
  blockstore::ServerOptions server;
  blockstore::LoadOptions load;
  blockstore::CopyOptions copy;
  blockstore::add_serve(app, server);
  blockstore::add_load(app, load);
  blockstore::add_copies(app, copy);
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
