#include "base/interrupt.h"

void (*yz_interrupt_hook)(void);
