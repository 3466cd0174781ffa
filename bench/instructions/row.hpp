// What a row's name asks for. ../README.md explains the words.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "counter.hpp"

namespace heddle::bench {

inline constexpr std::size_t most_peers = 64;

struct Row {
  Row(bool is_mlx5, std::string whole_name) : on_mlx5(is_mlx5), name(std::move(whole_name)) {
    std::istringstream text(name);
    for (std::string word; std::getline(text, word, '-');) words.push_back(word);
    if (words.size() > 1) size = std::strtoul(words[1].c_str(), nullptr, 10);
  }

  [[nodiscard]] bool has(std::string_view word) const { return std::ranges::count(words, word) != 0; }
  [[nodiscard]] bool is_one_sided() const { return has("get") || has("put"); }
  [[nodiscard]] bool is_registered() const { return is_one_sided() || has("rendezvous"); }
  [[nodiscard]] std::size_t peers() const { return has("peers") ? most_peers : 1; }
  [[nodiscard]] std::size_t burst() const { return has("peers") ? most_peers : 16; }
  /// Whether the card or the kernel moves the payload, so that no copy of it need be counted.
  [[nodiscard]] bool is_zero_copy() const { return has("rendezvous") || (on_mlx5 && is_one_sided()); }
  /// From one operation's buffer to the next.
  [[nodiscard]] std::size_t stride() const { return std::max<std::size_t>((size + 63) / 64 * 64, 64); }
  /// Of each end's buffers.
  [[nodiscard]] std::size_t memory_size() const { return burst() * stride(); }

  bool on_mlx5;
  std::string name;
  std::vector<std::string> words;
  std::size_t size = 0;
};

/// The body of `main`, whose arguments are "shm" or "mlx5", and then the names of rows.
inline int for_each_row(int argc, char** argv, void (*run)(const Row&)) try {
  const std::string_view rig = argc > 1 ? argv[1] : "";
  require(rig == "mlx5" || rig == "shm", "the first argument must be mlx5 or shm");
  for (const char* name : std::span(argv, argc).subspan(2)) {
    running_row = name;
    run(Row(rig == "mlx5", name));
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  fail(error.what());
}

}  // namespace heddle::bench
