#include "c/handles.hpp"

heddle_code heddle_settings_create(heddle_settings** settings) {
  return capi::give(__func__, settings, "settings", [] { return new heddle_settings{heddle::Settings()}; });
}

heddle_code heddle_settings_load(const char* file, heddle_settings** settings) {
  return capi::give(__func__, settings, "settings",
                    [&] { return new heddle_settings{heddle::Settings::load(file ? file : "")}; });
}

heddle_code heddle_settings_copy(const heddle_settings* settings, heddle_settings** copy) {
  return capi::give(__func__, copy, "copy", [&] { return new heddle_settings(capi::need(settings, "settings")); });
}

void heddle_settings_destroy(heddle_settings* settings) { delete settings; }

heddle_code heddle_settings_set(heddle_settings* settings, const char* key, const char* value, const char* origin) {
  return capi::guarded(__func__, [&] {
    capi::need(settings, "settings")
        .set(capi::need_text(key, "key"), capi::need_text(value, "value"), origin ? origin : "code");
  });
}

heddle_code heddle_settings_get(const heddle_settings* settings, const char* key, const char** value) {
  return capi::give(__func__, value, "value",
                    [&] { return capi::need(settings, "settings").get(capi::need_text(key, "key")).c_str(); });
}

size_t heddle_settings_count(const heddle_settings* settings) {
  return capi::peek(__func__, settings, "settings", [](auto& self) { return self.entries().size(); });
}

heddle_code heddle_settings_entry(const heddle_settings* settings, size_t index, heddle_setting* entry) {
  return capi::guarded(__func__, [&] {
    const auto& entries = capi::need(settings, "settings").entries();
    if (index >= entries.size()) {
      heddle::detail::raise(heddle::Code::invalid_argument, "index is {}, and there are {} settings", index,
                            entries.size());
    }
    const heddle::Settings::Entry& found = entries[index];
    capi::write_result({.key = found.key.c_str(),
                        .value = found.value.c_str(),
                        .origin = found.origin.c_str(),
                        .readable = found.readable.c_str()},
                       entry, "entry");
  });
}

const char* heddle_settings_warning(const heddle_settings* settings, size_t index) {
  return capi::peek(__func__, settings, "settings", [&](auto& self) {
    return index < self.warnings().size() ? self.warnings()[index].c_str() : nullptr;
  });
}

heddle_code heddle_parse_size(const char* text, uint64_t* bytes) {
  return capi::give(__func__, bytes, "bytes", [&] { return heddle::parse_size(capi::need_text(text, "text")); });
}
