/* A library that Python's greenlets are suspended in. They share the addresses of one stack. */
#include "check.h"

APART void first(void (*pause)(void)) { for (int i = 0; i < 3; i++) pause(), spin(100); }
APART void second(void (*pause)(void)) { for (int i = 0; i < 3; i++) pause(), spin(200); }
APART void schedule(void (*round)(void)) { for (int i = 0; i < 4; i++) round(), spin(300); }
