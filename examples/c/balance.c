/* Balances a pole with a policy in plain C. The physics are those of CartPole-v1.

   tfrl train CartPole-v1 --run-dir run
   tfrl export run --to policy.c
   cc -I. balance.c policy.c -lm -o balance && ./balance
*/
#include <math.h>
#include <stdio.h>

#include "policy.h"

int main(void) {
    /* The cart's place and speed, and the pole's angle and its rate. */
    float state[POLICY_OBSERVATION_SIZE] = {0, 0, 0.04f, 0};
    int64_t action[POLICY_ACTION_SIZE];
    int steps = 0;

    while (steps < 500 && fabsf(state[0]) < 2.4f && fabsf(state[2]) < 0.21f) {
        policy_act(state, action);

        float sine = sinf(state[2]), cosine = cosf(state[2]);
        float push = ((action[0] ? 10 : -10) + 0.05f * state[3] * state[3] * sine) / 1.1f;
        float turn = (9.8f * sine - cosine * push) / (2.0f / 3 - cosine * cosine / 22);
        float rates[] = {state[1], push - turn * cosine / 22, state[3], turn};
        for (int n = 0; n < POLICY_OBSERVATION_SIZE; n++) state[n] += 0.02f * rates[n];
        steps++;
    }
    printf("%d\n", steps);
    return 0;
}
