/* Offers the catalog of events to the screen. */
#pragma once

#include "core/event_menu.h"
#include "hw/kernel.h"

struct event_menu *machine_menu_open(const struct kernel *kernel);
