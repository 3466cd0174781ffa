#include "plugin/inspection.hpp"

#include "base/failure.hpp"
#include "plugin/extension.hpp"

namespace heddle::detail {
namespace {

struct DetailList {
  std::vector<Detail> details;
  bool complete = true;
};

void note_detail(void* visitor, const char* name, const char* value) noexcept try {
  static_cast<DetailList*>(visitor)->details.push_back({name, value});
} catch (const std::bad_alloc&) {
  static_cast<DetailList*>(visitor)->complete = false;
}

}  // namespace

std::vector<Detail> describe_connection(const heddle_provider& provider, heddle_connection* connection) {
  const auto describe = extension_of<heddle_inspection>(provider, HEDDLE_INSPECTION).describe_connection;
  DetailList list;
  if (heddle_error error{}; describe && describe(connection, note_detail, &list, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot describe the connection"));
  }
  if (!list.complete) throw std::bad_alloc();
  return std::move(list.details);
}

}  // namespace heddle::detail
