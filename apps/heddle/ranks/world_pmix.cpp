#include <fmt/core.h>
#include <strings.h>  // which PMIx's header needs first
// clang-format off
#include <pmix.h>
// clang-format on

#include <cstdlib>
#include <memory>

#include "common/text.hpp"
#include "ranks/world.hpp"

namespace heddle::app {

namespace {

void check_pmix(pmix_status_t status, std::string_view call) {
  if (status == PMIX_SUCCESS) return;
  throw Error(Code::system_error, fmt::format("{} failed: {}. Another rank may have ended, or the launcher's PMIx may "
                                              "not match this one",
                                              call, PMIx_Error_string(status)));
}

pmix_proc_t process_of(const std::string& job, pmix_rank_t rank) {
  pmix_proc_t process{.rank = rank};
  job.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

struct ReleaseValue {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using PmixValue = std::unique_ptr<pmix_value_t, ReleaseValue>;

PmixValue look_up(const pmix_proc_t& process, const char* key, pmix_data_type_t type) {
  pmix_value_t* found = nullptr;
  check_pmix(PMIx_Get(&process, key, nullptr, 0, &found), fmt::format("PMIx_Get of {}", key));
  PmixValue value(found);
  check_pmix(value->type == type ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH, fmt::format("PMIx_Get of {}", key));
  return value;
}

void fence(const std::string& job, bool collects) {
  const pmix_proc_t all = process_of(job, PMIX_RANK_WILDCARD);
  pmix_info_t collect{.value = {.type = PMIX_BOOL, .data = {.flag = collects}}};
  std::string_view(PMIX_COLLECT_DATA).copy(collect.key, PMIX_MAX_KEYLEN);
  check_pmix(PMIx_Fence(&all, 1, &collect, 1), "PMIx_Fence");
}

}  // namespace

World::World() {
  if (!std::getenv("PMIX_RANK")) {
    throw_usage(
        "no PMIx launcher has started this process, so it has no ranks to find. Use Open MPI's `mpirun`, or "
        "`srun --mpi=pmix`");
  }
  pmix_proc_t self{};
  check_pmix(PMIx_Init(&self, nullptr, 0), "PMIx_Init");
  job_ = self.nspace;
  rank_ = self.rank;
  const pmix_proc_t all = process_of(job_, PMIX_RANK_WILDCARD);
  size_ = look_up(all, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
  is_one_host_ = look_up(all, PMIX_LOCAL_SIZE, PMIX_UINT32)->data.uint32 == size_;
}

World::~World() { PMIx_Finalize(nullptr, 0); }

void World::barrier() const { fence(job_, false); }

void World::abort(int exit_status) const {
  // Naming no process means the whole job.
  PMIx_Abort(exit_status, fmt::format("heddle: rank {} has failed", rank_).c_str(), nullptr, 0);
  std::_Exit(exit_status);
}

std::vector<std::string> World::allgather(const std::string& text) {
  const std::string key = fmt::format("heddle.{}", gathers_++);
  std::string copy = text;
  pmix_value_t own{.type = PMIX_BYTE_OBJECT, .data = {.bo = {copy.data(), copy.size()}}};
  check_pmix(PMIx_Put(PMIX_GLOBAL, key.c_str(), &own), "PMIx_Put");
  check_pmix(PMIx_Commit(), "PMIx_Commit");
  fence(job_, true);
  std::vector<std::string> texts;
  for (pmix_rank_t rank = 0; rank < size_; ++rank) {
    const PmixValue value = look_up(process_of(job_, rank), key.c_str(), PMIX_BYTE_OBJECT);
    texts.emplace_back(value->data.bo.bytes, value->data.bo.size);
  }
  return texts;
}

}  // namespace heddle::app
