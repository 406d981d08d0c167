#pragma once

namespace spindrift::apps {

// After this, a first SIGINT or SIGTERM only makes interrupted() true, so that a run can end with its results.
// A second one ends the process.
void catch_interrupts();
bool interrupted();

}  // namespace spindrift::apps
