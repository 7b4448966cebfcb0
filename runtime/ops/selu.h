/* The constants with which an ELU keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017). */
#pragma once

#define TIDE_SELU_ALPHA 1.6732632423543772
#define TIDE_SELU_SCALE 1.0507009873554805
