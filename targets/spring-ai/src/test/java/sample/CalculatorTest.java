package sample;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.ComponentScan;
import org.springframework.context.annotation.ComponentScan.Filter;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.FilterType;
import org.springframework.test.context.junit.jupiter.SpringJUnitConfig;

@SpringJUnitConfig
class CalculatorTest {

    /** Loads only the Calculator that the server would use under the active profile. */
    @Configuration
    @ComponentScan(
            useDefaultFilters = false,
            includeFilters = @Filter(type = FilterType.ASSIGNABLE_TYPE, classes = Calculator.class))
    static class CalculatorOnly {}

    @Autowired
    Calculator calculator;

    @Test
    void adds() {
        assertThat(calculator.calculate(18, 6, Operation.add)).isEqualTo(24);
    }

    @Test
    void subtracts() {
        assertThat(calculator.calculate(18, 6, Operation.subtract)).isEqualTo(12);
    }

    @Test
    void multiplies() {
        assertThat(calculator.calculate(18, 6, Operation.multiply)).isEqualTo(108);
    }

    @Test
    void divides() {
        assertThat(calculator.calculate(18, 6, Operation.divide)).isEqualTo(3);
    }

    @Test
    void refusesToDivideByZero() {
        assertThatThrownBy(() -> calculator.calculate(1, 0, Operation.divide))
                .isInstanceOf(ArithmeticException.class)
                .hasMessageContaining("zero");
    }

    @Test
    void refusesToOverflow() {
        assertThatThrownBy(() -> calculator.calculate(1e308, 1e308, Operation.add))
                .isInstanceOf(ArithmeticException.class)
                .hasMessageContaining("too large");
    }
}
