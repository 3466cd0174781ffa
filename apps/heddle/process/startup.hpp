#pragma once

namespace heddle::app {

/// Puts signals and descriptors 0 to 2 in the state that the command relies on, whatever it has inherited. Call it
/// before any thread starts or any file is opened.
void reset_inherited_state();

}  // namespace heddle::app
