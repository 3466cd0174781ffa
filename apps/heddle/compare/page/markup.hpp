/// HTML in which text can only be text: all but a literal and other markup is escaped on its way in.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

#include "common/text.hpp"

namespace heddle::app {

class Markup {
 public:
  Markup() = default;

  template <std::size_t length, class... Values>
  explicit Markup(const char (&format)[length], const Values&... values)
      : text_(fmt::format(fmt::runtime(format), escaped(values)...)) {}

  Markup& operator+=(const Markup& other) {
    text_ += other.text_;
    return *this;
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static std::string escaped(const Markup& markup) { return markup.text_; }

  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number escaped(Number number) {
    return number;
  }

  static std::string escaped(std::string_view text) {
    std::string result;
    for (const char letter : printable(text)) {
      switch (letter) {
        case '&': result += "&amp;"; break;
        case '<': result += "&lt;"; break;
        case '>': result += "&gt;"; break;
        case '"': result += "&quot;"; break;
        case '\'': result += "&#39;"; break;
        default: result += letter;
      }
    }
    return result;
  }

  std::string text_;
};

}  // namespace heddle::app
