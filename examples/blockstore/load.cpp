#include "load.hpp"

#include <algorithm>
#include <chrono>
#include <span>
#include <stdexcept>

namespace blockstore {
namespace {

using Word = std::uint64_t;
constexpr std::size_t words_between_stamps = 4096 / sizeof(Word);

class Load {
 public:
  Load(Client& client, const Workload& workload)
      : client_(&client),
        workload_(workload),
        block_words_(workload.block / sizeof(Word)),
        is_busy_(client.buffer().size() / workload.block),
        words_(reinterpret_cast<Word*>(client.buffer().data()), is_busy_.size() * block_words_) {}

  double write() {
    for (std::size_t index = 0; index < words_.size(); ++index) words_[index] = filler(index);
    return time_laps([this](std::size_t block) {
      if (block == 0) ++laps_written_;
      for_stamps(block, [this](std::size_t index) { words_[index] = stamp(index); });
      client_->write(offset_of(block), bytes_of(block), [this, block] { is_busy_[block] = false; });
    });
  }

  double read() {
    std::ranges::fill(words_, 0);
    const double rate = time_laps([this](std::size_t block) {
      for_stamps(block, [this](std::size_t index) { words_[index] = ~stamp(index); });
      client_->read(offset_of(block), bytes_of(block), [this, block] {
        for_stamps(block, [this](std::size_t index) { check(index, stamp(index)); });
        is_busy_[block] = false;
      });
    });
    for (std::size_t block = 0; block < is_busy_.size(); ++block) {
      for_stamps(block, [this](std::size_t index) { words_[index] -= stamp(index) - filler(index); });
    }
    for (std::size_t index = 0; index < words_.size(); ++index) check(index, filler(index));
    if (first_wrong_) {
      throw std::runtime_error("wrong data at byte " + std::to_string(workload_.offset + *first_wrong_ * sizeof(Word)) +
                               ", in blocks of " + std::to_string(workload_.block));
    }
    return rate;
  }

 private:
  template <class Post>
  double time_laps(const Post& post) {
    const auto start = std::chrono::steady_clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    double bytes = 0;
    do {
      for (std::size_t block = 0; block < is_busy_.size(); ++block) {
        client_->drain(is_busy_[block] ? 0 : workload_.depth - 1);
        is_busy_[block] = true;
        post(block);
      }
      bytes += static_cast<double>(words_.size_bytes());
    } while (elapsed() < workload_.seconds);
    client_->drain();
    return bytes / elapsed();
  }

  template <class Visit>
  void for_stamps(std::size_t block, const Visit& visit) const {
    for (std::size_t word = 0; word < block_words_; word += words_between_stamps) visit(block * block_words_ + word);
    visit((block + 1) * block_words_ - 1);
  }

  [[nodiscard]] Word filler(std::size_t index) const { return (workload_.seed + index) * 0x9e3779b97f4a7c15; }
  [[nodiscard]] Word stamp(std::size_t index) const { return filler(index) + laps_written_; }
  void check(std::size_t index, Word expected) {
    if (words_[index] != expected && !first_wrong_) first_wrong_ = index;
  }
  [[nodiscard]] std::uint64_t offset_of(std::size_t block) const { return workload_.offset + block * workload_.block; }
  [[nodiscard]] heddle::MutableBytes bytes_of(std::size_t block) const {
    return client_->buffer().subspan(block * workload_.block, workload_.block);
  }

  Client* client_;
  Workload workload_;
  std::size_t block_words_;
  std::vector<bool> is_busy_;
  std::span<Word> words_;
  Word laps_written_ = 0;
  std::optional<std::size_t> first_wrong_;
};

}  // namespace

Rates write_and_read(Client& client, const Workload& workload) {
  Load load(client, workload);
  const double written = load.write();
  return {.write = written, .read = load.read()};
}

}  // namespace blockstore
