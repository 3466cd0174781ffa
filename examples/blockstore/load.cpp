#include "load.hpp"

#include <algorithm>
#include <random>

namespace blockstore {
namespace {

using Word = std::uint64_t;

struct Load {
  /// Each of `depth` tasks has its own blocks, and one request under way.
  heddle::Task<double> time(bool is_write) {
    start = std::chrono::steady_clock::now();
    requests = 0;
    std::vector<heddle::Task<>> lanes;
    while (lanes.size() < std::min(options.depth, laps.size())) lanes.push_back(lane(lanes.size(), is_write));
    co_await heddle::when_all(lanes);
    co_return static_cast<double>(requests * block_words * sizeof(Word)) / elapsed();
  }

  heddle::Task<> lane(std::size_t first, bool is_write) {
    do {
      for (std::size_t block = first; block < laps.size(); block += options.depth, ++requests) {
        const auto bytes = std::as_writable_bytes(words.subspan(block * block_words, block_words));
        const std::uint64_t offset = options.offset + block * bytes.size();
        laps[block] += is_write;
        for_stamps(block, [&](std::size_t index) { words[index] = filler(index) + (is_write ? laps[block] : 0); });
        heddle::Task<> request = is_write ? client.write(offset, bytes) : client.read(offset, bytes);
        co_await request;
        if (!is_write) for_stamps(block, [&](std::size_t index) { check(index, words[index] -= laps[block]); });
      }
    } while (elapsed() < options.seconds);
  }

  void for_stamps(std::size_t block, const auto& visit) const {
    for (std::size_t word = 0; word < block_words; word += 4096 / sizeof(Word)) visit(block * block_words + word);
    visit((block + 1) * block_words - 1);
  }
  void check(std::size_t index, Word found) const {
    if (found == filler(index)) return;
    throw std::runtime_error("wrong data at byte " + std::to_string(options.offset + index * sizeof(Word)) +
                             ", in blocks of " + std::to_string(block_words * sizeof(Word)));
  }
  [[nodiscard]] Word filler(std::size_t index) const { return (seed + index) * 0x9e3779b97f4a7c15; }
  [[nodiscard]] double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Client& client;
  const LoadOptions& options;
  std::size_t block_words;
  std::span<Word> words;
  std::vector<Word> laps = std::vector<Word>(words.size() / block_words);  // how often each block has been written
  Word seed = Word{std::random_device{}()} << 32;
  std::chrono::steady_clock::time_point start;
  std::uint64_t requests = 0;
};

}  // namespace

heddle::Task<Rates> write_and_read(Client& client, heddle::MutableBytes memory, std::size_t block,
                                   const LoadOptions& options) {
  const std::span words(reinterpret_cast<Word*>(memory.data()), memory.size() / block * block / sizeof(Word));
  Load load{client, options, block / sizeof(Word), words};
  for (std::size_t index = 0; index < words.size(); ++index) words[index] = load.filler(index);
  const double written = co_await load.time(true);
  std::ranges::fill(words, 0);
  const double read = co_await load.time(false);
  for (std::size_t index = 0; index < words.size(); ++index) load.check(index, words[index]);
  co_return Rates{written, read};
}

}  // namespace blockstore
